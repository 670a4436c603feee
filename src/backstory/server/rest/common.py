"""What the routes share."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Self
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Query, Request
from fastapi.dependencies.utils import get_flat_params
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from backstory.core.access import Access
from backstory.core.errors import NotFound
from backstory.core.records import YEARS
from backstory.server.guard import ignored
from backstory.server.wire import Json
from backstory.service.operations import Service
from backstory.text.tag_filters import TagFilter

TagsQuery = Annotated[list[str] | None, Query(max_length=200)]
Limit = Annotated[int, Query(ge=0, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
MaxTokens = Annotated[int, Field(ge=0, le=1_000_000)]


def _in_range(moment: datetime) -> datetime:
    if moment.year not in YEARS:
        raise ValueError(f"the year must be from {YEARS[0]} to {YEARS[-1]}")
    return moment.replace(tzinfo=moment.tzinfo or UTC)


Time = Annotated[datetime, AfterValidator(_in_range)]


class Body(BaseModel):
    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, given: Any) -> Any:
        kept = getattr(cls, "NULLABLE", ())
        return (
            {key: value for key, value in given.items() if value is not None or key in kept}
            if isinstance(given, dict)
            else given
        )

    @model_validator(mode="after")
    def _name_the_rest(self) -> Self:
        ignore(*self.model_extra or ())
        return self


class Tagged(Body, TagFilter):
    pass


def ignore(*names: str) -> None:
    ignored.get([]).extend(names)


def paged(items: Sequence[Json], limit: int, offset: int) -> Json:
    return {"items": items[offset : offset + limit], "total": len(items), "limit": limit, "offset": offset}


async def _engine(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _access(request: Request) -> Access:
    access: Access = request.state.access
    return access


async def _any_bank(bank_id: str) -> str:
    return unquote(bank_id)


Core = Annotated[Service, Depends(_engine)]
Caller = Annotated[Access, Depends(_access)]
AnyBank = Annotated[str, Depends(_any_bank)]


def known(service: Core, bank: AnyBank) -> str:
    if not service.has_bank(bank):
        raise NotFound(f"Bank '{bank}' not found")
    return bank


Bank = Annotated[str, Depends(known)]


async def name_unknown_queries(request: Request) -> None:
    if request.query_params:
        declared = {field.alias for field in get_flat_params(request.scope["route"].dependant)}
        ignore(*(name for name in request.query_params if name not in declared))


def bank_router(title: str) -> APIRouter:
    return APIRouter(prefix="/v1/default/banks/{bank_id}", tags=[title], dependencies=[Depends(name_unknown_queries)])
