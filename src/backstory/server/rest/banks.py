"""Banks, their configuration and their counts."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from backstory.core.errors import BackstoryError
from backstory.core.guidance import TRAITS, Profile
from backstory.core.listings import Erased
from backstory.core.records import MemoryType
from backstory.server import wire
from backstory.server.rest import pages
from backstory.server.rest.common import (
    AnyBank,
    Bank,
    Body,
    Caller,
    Core,
    Limit,
    Offset,
    bank_router,
    ignore,
    name_unknown_queries,
)
from backstory.server.wire import Json
from backstory.service.operations import Service

router = bank_router("Banks")
listing = APIRouter(tags=["Banks"], dependencies=[Depends(name_unknown_queries)])
# Each key that works, with the field of `Profile` that it sets and its type.
_WORKING: dict[str, tuple[str, Any]] = {
    **{name: (name, str) for name in ("reflect_mission", "retain_mission", "observations_mission")},
    **{f"disposition_{trait}": (trait, Annotated[int, Field(ge=1, le=5)]) for trait in TRAITS},
    "retain_custom_instructions": ("retain_instructions", str),
    "enable_observations": ("consolidate", bool),
    "retain_extraction_mode": ("extract", Literal["concise", "verbose", "custom", "verbatim", "chunks"]),
}
# These are kept and given back, and change nothing.
_KEPT = (
    "retain_",
    "recall_",
    "reflect_",
    "consolidation_",
    "enable_",
    "entit",
    "default_observation",
    "max_observations",
    "mcp_",
    "memory_defense",
    "store_document_text",
    "observation",
)
_DEFAULTS = {"retain_extraction_mode": "concise", "enable_observations": True, "store_document_text": True}


def _profile(bank: str, profile: Profile) -> Json:
    mission, disposition = profile.reflect_mission, {trait: getattr(profile, trait) for trait in TRAITS}
    return {
        "bank_id": bank,
        "name": profile.title or bank,
        "disposition": disposition,
        "mission": mission,
        "background": mission,
    }


def _config(service: Service, bank: str) -> Json:
    profile = service.profile(bank)
    now = {key: getattr(profile, field) for key, (field, _) in _WORKING.items() if field != "extract"}
    own = {key: value for key, value in now.items() if value != getattr(Profile(), _WORKING[key][0])}
    # The command line may have changed since what a client set.
    overrides = {key: now.get(key, value) for key, value in profile.foreign.items()} | own
    return {
        "bank_id": bank,
        "config": _DEFAULTS | {key: value if value != "" else None for key, value in now.items()} | overrides,
        "overrides": overrides,
    }


def _changes(updates: Json, kept: Json) -> Json:
    """Turns a client's updates into arguments for `Profiles.change`."""
    changes: Json = {}
    for given, value in updates.items():
        key = given.lower().removeprefix("hindsight_api_")
        if key in _WORKING:
            field, shape = _WORKING[key]
            try:
                value = TypeAdapter(shape | None).validate_python(value)
            except ValidationError as error:
                raise BackstoryError(f"{key}: {error.errors()[0]['msg']}.") from None
            changes[field] = value not in ("verbatim", "chunks") if field == "extract" else value
        elif key.startswith(_KEPT) and not key.endswith(("api_key", "_token", "base_url", "provider")):
            ignore(key)
        else:
            raise BackstoryError(f"{given!r} is not a setting of a bank. Keys and models are the server's to set.")
        kept = kept | {key: value}
    return changes | {"foreign": {key: value for key, value in kept.items() if value is not None}}


def _apply(service: Service, bank: str, updates: Json, **more: Any) -> Profile:
    with service.together():
        return service.change_profile(bank, **_changes(updates, service.profile(bank).foreign), **more)


@listing.get("/v1/default/banks")
def list_banks(service: Core, caller: Caller, q: str = "", limit: Limit = 100, offset: Offset = 0) -> Json:
    found = [bank for bank in service.banks() if caller.reaches(bank.name) and q.casefold() in bank.name.casefold()]
    shown = [
        wire.bank(bank) | _profile(bank.name, service.profile(bank.name)) for bank in found[offset : offset + limit]
    ]
    return {"banks": shown, "total": len(found), "limit": limit, "offset": offset}


class BankBody(BaseModel):
    """Any key of a bank's configuration may be given too."""

    model_config = ConfigDict(extra="allow")
    name: str | None = None
    mission: str | None = None
    background: str | None = None
    disposition: dict[Literal["skepticism", "literalism", "empathy"], int] | None = None


@router.put("")
def put_bank(service: Core, bank: AnyBank, body: BankBody) -> Json:
    more = {key: value for key, value in (body.model_extra or {}).items() if value is not None}
    updates = {f"disposition_{trait}": level for trait, level in (body.disposition or {}).items()}
    given: Json = (
        {"reflect_mission": mission}
        if (mission := body.background if body.mission is None else body.mission) is not None
        else {}
    )
    settings = {key: value for key, value in more.items() if key in _WORKING or key.startswith(_KEPT)}
    ignore(*more.keys() - settings.keys())
    return _profile(
        bank, _apply(service, bank, updates | given | settings, **({"title": body.name} if body.name else {}))
    )


@router.patch("")
def patch_bank(service: Core, bank: Bank, body: BankBody) -> Json:
    return put_bank(service, bank, body)


@router.delete("")
def delete_bank(service: Core, bank: AnyBank) -> Json:
    return wire.deleted(service.erase_bank(bank) if service.has_bank(bank) else Erased())


@router.delete("/memories")
def clear_memories(service: Core, bank: AnyBank, type: MemoryType | None = None) -> Json:
    return wire.deleted(service.clear_bank(bank, [type] if type else []) if service.has_bank(bank) else Erased())


@router.get("/config")
def get_config(service: Core, bank: Bank) -> Json:
    return _config(service, bank)


class ConfigBody(Body):
    updates: Json = Field(max_length=200)


@router.patch("/config")
def patch_config(service: Core, bank: AnyBank, body: ConfigBody) -> Json:
    _apply(service, bank, body.updates)
    return _config(service, bank)


@router.delete("/config")
def reset_config(service: Core, bank: Bank) -> Json:
    service.change_profile(bank, foreign=None, **{field: None for field, _ in _WORKING.values()})
    return _config(service, bank)


class Template(Body):
    version: Literal["1"]
    bank: Json = Field({}, max_length=200)
    mental_models: list[pages.NewModel] = Field([], max_length=200)
    directives: list[pages.NewDirective] = Field([], max_length=200)


@router.post("/import")
def import_template(service: Core, bank: AnyBank, body: Template, dry_run: bool = False) -> Json:
    updates = {key: value for key, value in body.bank.items() if value is not None}
    if not all(model.id for model in body.mental_models):
        raise BackstoryError("Each mental model of a template needs an id, so that importing it twice makes one.")
    _changes(updates, {})
    models = {page.id: page for page in service.pages(bank)}
    directives = {one.name: one.id for one in service.directives(bank)}
    operations = []
    if not dry_run:
        with service.together():
            _apply(service, bank, updates)
            for model in body.mental_models:
                known = models.get(model.id)
                page = replace(model.page(), kind=known.kind, parent=known.parent) if known else model.page()
                operations.append(service.save_page(bank, page)[1])
            for directive in body.directives:
                service.save_directive(bank, directive.record(directives.get(directive.name, "")))
    return {
        "bank_id": bank,
        "config_applied": bool(updates),
        "mental_models_created": [model.id for model in body.mental_models if model.id not in models],
        "mental_models_updated": [model.id for model in body.mental_models if model.id in models],
        "directives_created": [one.name for one in body.directives if one.name not in directives],
        "directives_updated": [one.name for one in body.directives if one.name in directives],
        "operation_ids": operations,
        "dry_run": dry_run,
    }


@router.get("/stats")
def stats(service: Core, bank: Bank, refresh: bool = False) -> Json:
    """The counts are always fresh. Links are worked out at recall and not stored, so theirs are empty."""
    return wire.bank_stats(service.banks(bank)[0], service.job_counts(bank=bank))


@router.api_route("/profile", methods=["GET", "PUT"], include_in_schema=False)
@router.post("/background", include_in_schema=False)
def retired() -> None:
    raise HTTPException(410, "This route is retired. Use the bank's config.")
