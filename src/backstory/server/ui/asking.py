"""Questions put to memory, standing questions, and the settings that steer their answers."""

import secrets
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from fastapi.responses import RedirectResponse

from backstory.core.errors import BackstoryError, Conflict, NotFound
from backstory.core.guidance import LONGEST, TRAITS, Directive, Page, Reflection
from backstory.server.ui import undoing
from backstory.server.ui.view import Poster, Text, View, Viewer, Writer
from backstory.text.page_layout import HANDBOOK, STARTERS, path_of

router = APIRouter()
ANSWERS_KEPT = 50
MISSIONS = ("retain_mission", "observations_mission", "reflect_mission")


class Answers:
    """Keeps the latest answers, so that going back to one costs no tokens. They are never written to a file."""

    def __init__(self) -> None:
        self._kept = deque[tuple[str, str, object, Reflection]](maxlen=ANSWERS_KEPT)

    def keep(self, view: View, answer: Reflection) -> str:
        self._kept.append((key := secrets.token_hex(8), view.bank, _read_for(view, answer), answer))
        return key

    def find(self, view: View, key: str) -> Reflection | None:
        """Returns a kept answer, unless something that it was written from has been forgotten or changed since."""
        for name, bank, read, answer in self._kept.copy():
            if (name, bank) == (key, view.bank) and read == _read_for(view, answer):
                return answer
        return None


def _read_for(view: View, answer: Reflection) -> list[tuple[str, str, bool]]:
    read = view.service.numbered([*answer.seen, *(one.number for one in answer.cited)])
    cited = {one.id for one in answer.rules}
    rules = view.service.rules_and_lessons(view.scope.banks) if cited else []
    return sorted(
        [
            *((one.id, one.text, bool(one.true_until)) for one in read),
            *((one.id, one.text, False) for one in rules if one.id in cited),
        ]
    )


@router.get("/reflect")
def reflect(view: Viewer, q: str = "", answer: str = "") -> Response:
    """Where an answer costs tokens, a link only fills in the question."""
    has_model = bool(view.service.health()["llm"])
    if q.strip() and view.bank and not has_model:
        found = view.service.reflect(view.scope.banks, q)
    else:
        found = view.request.app.state.answers.find(view, answer)
    titles = (
        view.service.titles(view.scope.banks, [one.document for one in (*found.cited, *found.passed_over)])
        if found
        else {}
    )
    return view.show("reflect", question=q, answer=found, titles=titles, has_model=has_model)


@router.post("/reflect")
def ask(view: Poster, q: Text = "") -> Response:
    key = ""
    if q.strip() and view.bank and view.service.health()["llm"]:
        key = view.request.app.state.answers.keep(view, view.service.reflect(view.scope.banks, q))
    return RedirectResponse(view.link("reflect", q=q, answer=key), 303)


@router.get("/pages")
def pages(view: Viewer, id: str = "") -> Response:
    every = view.service.pages(view.bank)
    named = ((path_of(page, every), page) for page in every if page.kind != "folder")
    # The handbook comes first, in its own order.
    places = {question: place for place, question in enumerate(HANDBOOK)}
    listed = sorted(named, key=lambda pair: (places.get(pair[1].question, len(places)), pair[0]))
    # Without a model some of the handbook's pages list nothing, and those make a poor start.
    shown = max((page for _, page in listed), key=lambda page: (page.id == id, "\n- " in page.answer), default=None)
    return view.show(
        "pages",
        listed=listed,
        page=shown,
        is_by_a_model=shown and shown.question not in HANDBOOK and view.service.health()["llm"],
        has_handbook=any(one.question in HANDBOOK for one in every),
    )


@router.post("/pages")
def change_page(
    view: Writer,
    action: Annotated[Literal["add", "starters", "refresh", "remove"], Form()],
    id: Text = "",
    name: Text = "",
    question: Text = "",
) -> Response:
    if action == "remove":
        undo = None
        with suppress(NotFound):
            # The record of what stays out names a page by its id and the time when it was made.
            undo = partial(
                view.service.save_page, view.bank, replace(view.service.page(view.bank, id), created_at=None)
            )
            view.service.delete_page(view.bank, id)
        return undoing.done(view, f"Removed the page {name}.", view.link("pages"), id, undo)
    if action == "refresh":
        view.service.refresh_page(view.bank, id)
        return view.done("It is being written again.", view.link("pages", id=id))
    known = {(page.name, page.question): page.id for page in view.service.pages(view.bank)}
    try:
        ids = [
            known.get((title, asked)) or view.service.save_page(view.bank, Page(name=title, question=asked))[0].id
            for title, asked in (STARTERS if action == "starters" else {name.strip(): question.strip()}).items()
        ]
    except BackstoryError as error:
        if action == "starters":
            raise
        return pages(view.refusing("name" if isinstance(error, Conflict) or not name.strip() else "question", error))
    return view.done("Added. The answer is being written.", view.link("pages", id=ids[0]))


@router.get("/settings")
def settings(view: Viewer) -> Response:
    profile, directives = view.service.profile(view.bank), view.service.directives(view.bank)
    return view.show("settings", profile=profile, current=_written(asdict(profile)), directives=directives)


def _written(values: Mapping[str, object]) -> str:
    return "; ".join(f"{name.replace('_', ' ')}: {values[name]}" for name in (*MISSIONS, *TRAITS) if values[name])


@router.post("/settings")
def change_profile(view: Writer) -> Response:
    typed = {name: view.posted.get(name, "").strip() for name in (*MISSIONS, *TRAITS)}
    for name, value in typed.items():
        if name in TRAITS and value not in list("12345"):
            return settings(view.refusing(name, "Choose a number from 1 to 5."))
        if len(value) > LONGEST:
            return settings(view.refusing(name, f"This holds at most {LONGEST:,} characters."))
    try:
        view.check_nothing_is_lost(_written(typed), _written(asdict(view.service.profile(view.bank))))
    except BackstoryError as error:
        return settings(view.refusing(MISSIONS[-1], error))
    view.service.change_profile(view.bank, **{name: int(one) if name in TRAITS else one for name, one in typed.items()})
    return view.done("Saved.", view.link("settings"))


@router.post("/directives")
def change_directive(view: Writer, id: Text = "", text: Text = "") -> Response:
    service, here = view.service, view.link("settings")
    if id:
        undo = None
        with suppress(NotFound):
            undo = partial(
                service.save_directive, view.bank, replace(service.directive(view.bank, id), created_at=None)
            )
            service.delete_directive(view.bank, id)
        return undoing.done(view, "Removed the directive.", here, id, undo)
    try:
        view.check_nothing_is_lost(text)
        if text.strip() not in (one.content for one in service.directives(view.bank)):
            service.save_directive(view.bank, Directive(name=" ".join(text.split()[:4]), content=text))
    except BackstoryError as error:
        return settings(view.refusing("text", error))
    return view.done("Added the directive.", here)
