"""Questions put to memory, standing questions, and the settings that steer their answers."""

import secrets
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from fastapi.responses import RedirectResponse

from backstory.core.errors import BackstoryError, Conflict, NotFound
from backstory.core.guidance import LONGEST, TRAITS, Directive, Page, Reflection
from backstory.server.ui.view import Poster, Text, View, Viewer, Writer
from backstory.text.page_layout import STARTERS, path_of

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
    return sorted((one.id, one.text, bool(one.true_until)) for one in read)


@router.get("/reflect")
def reflect(view: Viewer, q: str = "", answer: str = "") -> Response:
    """Where an answer costs tokens, a link only fills in the question."""
    has_model = bool(view.service.health()["llm"])
    if q.strip() and view.bank and not has_model:
        found = view.service.reflect(view.scope.banks, q)
    else:
        found = view.request.app.state.answers.find(view, answer)
    titles = view.service.titles(view.scope.banks, [one.document for one in found.cited]) if found else {}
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
    listed = sorted(((path_of(page, every), page) for page in every if page.kind != "folder"), key=lambda pair: pair[0])
    shown = next((page for _, page in listed if page.id == id), listed[0][1] if listed else None)
    return view.show("pages", listed=listed, page=shown)


@router.post("/pages")
def change_page(
    view: Writer,
    action: Annotated[Literal["add", "starters", "refresh", "remove"], Form()],
    id: Text = "",
    name: Text = "",
    question: Text = "",
) -> Response:
    if action == "remove":
        with suppress(NotFound):
            view.service.delete_page(view.bank, id)
        offer = {"path": "pages", "label": "Undo", "fields": {"action": "add", "name": name, "question": question}}
        return view.done(f"Removed the page {name}.", view.link("pages"), offer if len(question) < 600 else None)
    if action == "refresh":
        view.service.refresh_page(view.bank, id)
        return view.done("It is being written again.", view.link("pages", id=id))
    known = {(page.name, page.question): page.id for page in view.service.pages(view.bank)}
    try:
        for title, asked in (STARTERS if action == "starters" else {name.strip(): question.strip()}).items():
            id = known.get((title, asked)) or view.service.save_page(view.bank, Page(name=title, question=asked))[0].id
    except BackstoryError as error:
        if action == "starters":
            raise
        return pages(view.refusing("name" if isinstance(error, Conflict) or not name.strip() else "question", error))
    return view.done("Added. The answer is being written.", view.link("pages", id=id))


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
def change_directive(
    view: Writer,
    id: Text = "",
    text: Text = "",
    name: Text = "",
    priority: Annotated[int, Form(ge=-(10**9), le=10**9)] = 0,
    tags: Text = "",
    paused: Text = "",
) -> Response:
    here = view.link("settings")
    if id:
        with suppress(NotFound):
            view.service.delete_directive(view.bank, id)
        fields = {name: view.posted.get(name, "") for name in ("text", "name", "priority", "tags", "paused")}
        offer = {"path": "directives", "label": "Undo", "fields": fields}
        return view.done("Removed the directive.", here, offer if len(text) < 600 else None)
    try:
        view.check_nothing_is_lost(text)
        if text.strip() not in (one.content for one in view.service.directives(view.bank)):
            new = Directive(
                name=name or " ".join(text.split()[:4]),
                content=text,
                priority=priority,
                active=not paused,
                tags=tuple(tags.splitlines()),
            )
            view.service.save_directive(view.bank, new)
    except BackstoryError as error:
        return settings(view.refusing("text", error))
    return view.done("Added the directive.", here)
