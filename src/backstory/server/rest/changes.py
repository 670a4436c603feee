"""The feed through which machines keep a copy of a bank. It is our addition to Hindsight's API."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from backstory.core.sharing import MOST_SENT, Accepted, AnyId, Changes, Missing, Sending
from backstory.server.rest.common import AnyBank, Caller, Core, bank_router

router = bank_router("Sync")
Text = Annotated[str, Query(max_length=500)]


class Ids(BaseModel):
    ids: list[AnyId] = Field(max_length=MOST_SENT)


@router.get("/changes", response_model=Changes)
def changes(
    service: Core, bank: AnyBank, caller: Caller, after: Text = "", acknowledged: Text = "", model: Text = ""
) -> Response:
    """With no `after`, all that the bank holds, the latest conversation first. Then each change, in order."""
    found = service.changes(bank, after, acknowledged, model)
    found.you, found.may_write = caller.name, caller.writes
    return Response(found.model_dump_json(exclude_defaults=True), media_type="application/json")


@router.post("/changes")
def accept(service: Core, bank: AnyBank, caller: Caller, body: Sending, acknowledged: Text = "") -> Accepted:
    """New and changed memories, and forgotten ids. What someone else wrote is left as it is."""
    return service.accept(bank, body, caller.name, acknowledged)


@router.post("/changes/missing")
def missing(service: Core, bank: AnyBank, body: Ids) -> Missing:
    """Those of these ids that the bank lacks, and which of them were erased."""
    return service.missing(bank, body.ids)
