"""Searching for memories, and looking at, correcting and forgetting one."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from fastapi.responses import RedirectResponse

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.listings import Erased, Found
from backstory.core.records import Filter, Hit, Memory, Situation
from backstory.server.ui.view import Offset, Text, View, Viewer, Writer
from backstory.server.ui.work import day_named, midnight, remarks
from backstory.text.dated_search import words_and_period

router = APIRouter()
PER_PAGE = 30
_MARKS = {
    "pin": "It is pinned, so tidying will keep it.",
    "unpin": "It is no longer pinned.",
    "retract": "It is retracted. It stays on record, and agents are no longer given it.",
    "restore": "It is restored.",
    "unhelpful": "It is marked as not helpful, so it is no longer injected. Search still finds it.",
    "helpful": "It is marked as helpful again.",
}
Action = Literal["edit", "pin", "unpin", "retract", "restore", "unhelpful", "helpful", "forget", "forget-whole"]


@router.get("/search")
def search(
    view: Viewer,
    q: str = "",
    type: Literal["", "world", "experience", "observation"] = "",
    agent: str = "",
    author: str = "",
    tag: str = "",
    since: str = "",
    until: str = "",
    retracted: bool = False,
    everywhere: bool = False,
    threads: bool = False,
    offset: Offset = 0,
) -> Response:
    edges: dict[str, datetime] = {}
    for name, day, later in (("since", since, 0), ("until", until, 1)):
        try:
            edges |= {name: midnight(day_named(day) + timedelta(days=later))} if day else {}
        except BackstoryError as error:
            view = view.refusing(name, error)
    where = Filter(
        types=(type,) if type else (),
        agent=agent.strip() or None,
        author=author.strip() or None,
        tags=(tag.strip(),) if tag.strip() else (),
        since=edges.get("since"),
        until=edges.get("until"),
    )
    banks = view.banks if everywhere else view.scope.banks
    words, period = q.strip(), None
    if named := words_and_period(q, datetime.now(UTC)):
        words, period = named[0], (named[1], named[2] - timedelta(microseconds=1))
    narrowed = _within(where, *named[1:]) if named else where
    found = _found(view, banks, words, narrowed, offset, retracted=retracted)
    # A date may be part of what is sought, as in a pasted error.
    if (
        named
        and words
        and not found.total
        and (whole := _found(view, banks, q, where, offset, retracted=retracted)).total
    ):
        found, words, period, narrowed = whole, q, None, where
    filters = {"type": type, "agent": agent, "author": author, "tag": tag, "since": since, "until": until}
    documents = list({hit.memory.document for hit in (*found.hits, *found.close)})
    return view.show(
        "search",
        q=q,
        words=words,
        period=period,
        filters=filters | {"retracted": retracted, "everywhere": everywhere, "threads": threads},
        found=found,
        told=_threads(view, banks, words, narrowed, everywhere=everywhere) if threads and words else None,
        titles=view.service.titles(banks, documents),
        paging=(offset, PER_PAGE, found.total),
    )


def _within(where: Filter, since: datetime, until: datetime) -> Filter:
    return replace(where, since=max(since, where.since or since), until=min(until, where.until or until))


def _found(view: View, banks: Sequence[str], words: str, where: Filter, offset: int, *, retracted: bool) -> Found:
    if words and not retracted:
        return view.service.find(banks, words, where, PER_PAGE, offset)
    listed = view.service.browse(banks, where, PER_PAGE, offset, holding=False if retracted else None, containing=words)
    hits = tuple(Hit(memory=one, score=0, semantic=None, keyword=0) for one in listed.items)
    return Found(hits=hits, total=listed.total)


def _threads(view: View, banks: Sequence[str], words: str, where: Filter, *, everywhere: bool) -> list[list[str]]:
    """Returns each thread's entries, as an agent gets them. Stored text is indented, so it cannot begin one."""
    machine, situation = view.site.machine, Situation(zone=os.environ.get("TZ"))
    folder = machine.checkout_of(view.bank) if machine and not everywhere else ""
    told = view.service.recall_threads(
        banks, words, folder=folder, with_banks=everywhere, where=where, situation=situation
    )
    threads = (one.replace("\n  ", "\n") for one in re.split(r"(?m)^- ", told) if one)
    return [re.split(r"\n(?=Then \[|Next \[)", one) for one in threads]


@router.get("/open")
def open_id(view: Viewer, id: str) -> Response:
    """Where a citation leads: to a memory in its conversation, or to a rule."""
    with suppress(NotFound):
        return RedirectResponse(_place_of(view, view.service.get(view.scope.banks, id)), 303)
    with suppress(NotFound):
        return RedirectResponse(f"{view.link('rules')}#{view.service.rule(view.scope.banks, id).id}", 303)
    with suppress(NotFound):
        return RedirectResponse(_place_of(view, view.service.get(view.banks, id)), 303)
    raise NotFound("Nothing here has that id. It may have been forgotten or removed.")


def _place_of(view: View, memory: Memory) -> str:
    if memory.exchange is None or memory.kind == "fact":
        return view.link("memory", id=memory.id, bank=view.bank_for(memory))
    return f"{view.link('conversation', name=memory.document, at=memory.id, bank=view.bank_for(memory))}#here"


@router.get("/memory")
def memory(view: Viewer, id: str, back: str = "", q: str = "") -> Response:
    try:
        found = view.service.provenance(view.scope.banks, id, span=2)
    except NotFound:
        if view.service.was_erased(id):
            return view.show("forgotten", back=back)
        raise NotFound("There is no memory with that id here. Search for its words instead.") from None
    machine = view.site.machine
    return view.show(
        "memory",
        found=found,
        memory=found.memory,
        code=machine.against_the_code(found.memory) if machine and found.memory.files else None,
        related=view.service.related(view.scope.banks, id),
        titles=view.service.titles(found.memory.bank, [found.memory.document]),
        back=back,
        q=q,
    )


@router.post("/memory")
def change_memory(view: Writer, id: str, action: Annotated[Action, Form()], text: Text = "") -> Response:
    banks, here = view.scope.banks, f"{view.base}/{view.address}"
    if action == "forget" or action == "forget-whole":
        erased = Erased()
        with suppress(NotFound):
            erased = view.service.erase([view.service.get(banks, id).bank], [id], whole=action != "forget")
        left = "Other memories still have the same text." if view.posted.get("repeated") else ""
        return view.done(" ".join(["It is forgotten.", *remarks(view, erased), left]).strip(), view.link("search"))
    try:
        found = view.service.get(banks, id)
    except NotFound:
        raise NotFound("That memory has been forgotten since you opened the page, so nothing was changed.") from None
    if action == "edit":
        try:
            view.check_nothing_is_lost(text, found.text)
            erased = view.service.rewrite([found.bank], id, text)
        except BackstoryError as error:
            return memory(view.refusing("text", error), id, view.request.query_params.get("back", ""))
        return view.done(" ".join(["The new text is saved, and the old one is erased.", *remarks(view, erased)]), here)
    in_effect = ("pin" if found.pinned else "unpin", "retract" if found.true_until else "restore")
    if action not in (*in_effect, "unhelpful" if found.unhelpful else "helpful"):
        view.service.mark(banks, id, action)
    return view.done(_MARKS[action], here)
