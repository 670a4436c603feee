"""Mental models, knowledge pages and directives. The first two are one thing here: a page."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from fastapi import Query
from pydantic import Field

from backstory.core.errors import NotFound
from backstory.core.guidance import Directive, Page
from backstory.core.records import Filter
from backstory.core.tags import TagsMatch, tag_rule
from backstory.server import wire
from backstory.server.rest.common import AnyBank, Bank, Body, Core, Limit, Offset, TagsQuery, bank_router, ignore, paged
from backstory.server.wire import Json
from backstory.service.operations import Service
from backstory.text.tag_filters import Tags

router = bank_router("Pages and directives")
Detail = Literal["metadata", "content", "full"]
Length = Annotated[int, Field(ge=256, le=8192)]
Priority = Annotated[int, Field(ge=-(10**9), le=10**9)]
_DELETED = {"status": "deleted"}


class PagePatch(Body):
    NULLABLE: ClassVar = ("parent_id",)
    name: str | None = None
    source_query: str | None = None
    tags: Tags | None = None
    max_tokens: Length | None = None
    trigger: Json | None = Field(None, description="Kept and given back. A page is written when its evidence changes.")
    parent_id: str | None = None

    def applied_to(self, page: Page) -> Page:
        ignore(*["trigger"] * bool(self.trigger))
        values: dict[str, Any] = {
            "name": self.name,
            "question": self.source_query,
            "max_tokens": self.max_tokens,
            "options": self.trigger,
        }
        values |= {"tags": None if self.tags is None else tuple(self.tags)}
        moved = "parent_id" in self.model_fields_set and page.kind != "model"
        return replace(
            page,
            parent=self.parent_id if moved else page.parent,
            **{name: value for name, value in values.items() if value is not None},
        )


class NewPage(PagePatch):
    name: str
    source_query: str


class NewModel(NewPage):
    id: str = Field("", pattern=r"^[^/]*$")

    def page(self) -> Page:
        return self.applied_to(Page(id=self.id, kind="model", name=self.name))


class NewFolder(Body):
    name: str
    parent_id: str | None = None


def _page(service: Service, bank: str, page_id: str, *kinds: str) -> Page:
    for page in service.pages(bank):
        if page.id == page_id and page.kind in kinds:
            return page
    raise NotFound(f"There is no {' or '.join(kinds)} {page_id!r}.")


def _model(page: Page, bank: str, detail: Detail) -> Json:
    content = {
        "source_query": page.question,
        "content": page.answer,
        "max_tokens": page.max_tokens,
        "trigger": page.options or None,
    }
    return {
        "id": page.id,
        "bank_id": bank,
        "name": page.name,
        "tags": page.tags,
        "created_at": wire.time(page.created_at),
        "last_refreshed_at": wire.time(page.refreshed_at),
        "is_stale": page.is_stale,
        "is_knowledge_page": page.kind == "page",
        **(dict.fromkeys(content) if detail == "metadata" else content),
        "reflect_response": {"text": page.answer} if detail == "full" and page.answer else None,
    }


@router.post("/mental-models")
def create_model(service: Core, bank: AnyBank, body: NewModel) -> Json:
    page, job = service.save_page(bank, body.page(), new=True)
    return {"mental_model_id": page.id, "operation_id": job}


@router.get("/mental-models")
def list_models(
    service: Core,
    bank: Bank,
    tags: TagsQuery = None,
    tags_match: TagsMatch = "any",
    detail: Detail = "metadata",
    limit: Limit = 100,
    offset: Offset = 0,
) -> Json:
    where = Filter(tag_rule=tag_rule(tags, tags_match))
    found = [page for page in service.pages(bank) if page.kind != "folder" and where.admits_tags(page.tags)]
    return paged([_model(page, bank, detail) for page in found], limit, offset)


@router.get("/mental-models/{model_id}")
def get_model(service: Core, bank: Bank, model_id: str, detail: Detail = "full") -> Json:
    return _model(_page(service, bank, model_id, "model", "page"), bank, detail)


@router.patch("/mental-models/{model_id}")
def patch_model(service: Core, bank: Bank, model_id: str, body: PagePatch) -> Json:
    return _model(
        service.save_page(bank, body.applied_to(_page(service, bank, model_id, "model", "page")))[0], bank, "full"
    )


@router.post("/mental-models/{model_id}/clear")
def clear_model(service: Core, bank: Bank, model_id: str) -> Json:
    return _model(service.clear_page(bank, _page(service, bank, model_id, "model", "page").id), bank, "full")


@router.post("/mental-models/{model_id}/refresh")
def refresh_model(service: Core, bank: Bank, model_id: str, body: Body | None = None) -> Json:
    return {
        "operation_id": service.refresh_page(bank, _page(service, bank, model_id, "model", "page").id),
        "status": "queued",
    }


@router.delete("/mental-models/{model_id}")
def delete_model(service: Core, bank: Bank, model_id: str) -> Json:
    service.delete_page(bank, _page(service, bank, model_id, "model", "page").id)
    return _DELETED


@router.get("/knowledge-base/tree")
def tree(service: Core, bank: Bank) -> Json:
    return {"roots": wire.tree(service.pages(bank), None)}


@router.post("/knowledge-base/folders", status_code=201)
def create_folder(service: Core, bank: AnyBank, body: NewFolder) -> Json:
    return wire.node(service.save_page(bank, Page(kind="folder", name=body.name, parent=body.parent_id))[0])


@router.post("/knowledge-base/pages", status_code=201)
def create_page(service: Core, bank: AnyBank, body: NewPage) -> Json:
    page, job = service.save_page(bank, body.applied_to(Page(name=body.name)))
    return {"page_id": page.id, "mental_model_id": page.id, "operation_id": job}


@router.get("/knowledge-base/pages/{page_id}")
def get_page(service: Core, bank: Bank, page_id: str) -> Json:
    return wire.page(_page(service, bank, page_id, "page"))


@router.patch("/knowledge-base/nodes/{node_id}")
def patch_node(service: Core, bank: Bank, node_id: str, body: PagePatch) -> Json:
    return wire.node(service.save_page(bank, body.applied_to(_page(service, bank, node_id, "page", "folder")))[0])


@router.delete("/knowledge-base/nodes/{node_id}")
def delete_node(service: Core, bank: Bank, node_id: str) -> Json:
    service.delete_page(bank, _page(service, bank, node_id, "page", "folder").id)
    return _DELETED


@router.get("/knowledge-base/search")
def search_pages(service: Core, bank: Bank, q: str, limit: Annotated[int, Query(ge=1, le=50)] = 10) -> Json:
    return wire.page_results([pair for pair in service.search_pages(bank, q, 500) if pair[0].kind == "page"][:limit])


class DirectivePatch(Body):
    name: str | None = None
    content: str | None = None
    priority: Priority | None = None
    is_active: bool | None = None
    tags: Tags | None = None

    def applied_to(self, directive: Directive) -> Directive:
        values: dict[str, Any] = {
            "name": self.name,
            "content": self.content,
            "priority": self.priority,
            "active": self.is_active,
            "tags": self.tags,
        }
        return replace(directive, **{name: value for name, value in values.items() if value is not None})


class NewDirective(DirectivePatch):
    name: str
    content: str

    def record(self, known_id: str = "") -> Directive:
        return self.applied_to(Directive(id=known_id, name=self.name, content=self.content))


@router.post("/directives")
def create_directive(service: Core, bank: AnyBank, body: NewDirective) -> Json:
    return wire.directive(service.save_directive(bank, body.record()), bank)


@router.get("/directives")
def list_directives(
    service: Core,
    bank: Bank,
    tags: TagsQuery = None,
    tags_match: TagsMatch = "any",
    active_only: bool = True,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Json:
    where = Filter(tag_rule=tag_rule(tags, tags_match))
    found = [one for one in service.directives(bank) if (one.active or not active_only) and where.admits_tags(one.tags)]
    return paged([wire.directive(one, bank) for one in found], limit, offset)


@router.get("/directives/{directive_id}")
def get_directive(service: Core, bank: Bank, directive_id: str) -> Json:
    return wire.directive(service.directive(bank, directive_id), bank)


@router.patch("/directives/{directive_id}")
def patch_directive(service: Core, bank: Bank, directive_id: str, body: DirectivePatch) -> Json:
    return wire.directive(service.save_directive(bank, body.applied_to(service.directive(bank, directive_id))), bank)


@router.delete("/directives/{directive_id}")
def delete_directive(service: Core, bank: Bank, directive_id: str) -> Json:
    service.delete_directive(bank, directive_id)
    return _DELETED
