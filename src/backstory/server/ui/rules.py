"""Rules, and the habits that wait for the user's word."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.guidance import Rule
from backstory.server.ui import undoing
from backstory.server.ui.view import Text, Unsaved, View, Viewer, Writer
from backstory.text.clean import shortened

router = APIRouter()
Action = Annotated[Literal["add", "edit", "confirm", "deny", "remove", "unhelpful", "helpful"], Form()]


def _banks(view: View) -> list[str]:
    is_personal_too = view.scope.is_private and view.site.machine
    return list(dict.fromkeys([*view.scope.own, *[view.scope.personal] * bool(is_personal_too)]))


def listed_rules(view: View) -> list[Rule]:
    """Returns the rules, lessons and suggestions of this view."""
    listed = view.service.rules_and_lessons(_banks(view))
    return [replace(rule, also_in=tuple(filter(view.access.reaches, rule.also_in))) for rule in listed]


def _written(text: str, command: str | None, path: str | None, deny: bool) -> str:
    """Returns all that an edit can change, so that a change from elsewhere to any of it is noticed."""
    trigger = " or ".join(filter(None, [command, path]))
    return text + f" ({'denies' if deny else 'shown at'} {trigger})" * bool(trigger)


def _as_it_reads(rule: Rule) -> str:
    return _written(rule.wording, rule.command, rule.path, rule.deny and rule.confirmed)


@router.get("/rules")
def rules(view: Viewer) -> Response:
    return view.show("rules", rules=listed_rules(view), as_it_reads=_as_it_reads)


@router.post("/rules")
def change_rule(view: Writer, action: Action, id: Text = "", text: Text = "") -> Response:
    service, banks, here = view.service, _banks(view), view.link("rules")
    try:
        saved = None if action == "add" else service.undo_for_rule(banks, id)
    except NotFound:
        if action == "remove":
            return undoing.done(view, f"Removed: {shortened(text, 60)}", here, id, None)
        raise NotFound("That rule or habit has been removed since you opened the page.") from None
    before = saved.rule if saved else None
    if before and action in ("unhelpful", "helpful"):
        return _mark(view, before, action)
    if saved and action == "remove":
        service.remove_rule(banks, id)
        said = f"{'Removed' if saved.rule.confirmed else 'Dismissed'}: {shortened(saved.rule.text, 60)}"
        return undoing.done(view, said, here, id, partial(service.put_rule_back, saved, None))
    try:
        if before and action != "edit":
            rule = service.confirm_rule(banks, id, deny=action == "deny")
        else:
            rule = _save(view, before, text)
    except BackstoryError as error:
        if not view.posted.get("form"):
            raise
        is_of_the_trigger = "command" in str(error) and not isinstance(error, Unsaved)
        return rules(view.refusing("command" if is_of_the_trigger else "text", error))
    is_repeated = before and before.confirmed and _as_it_reads(before) == _as_it_reads(rule)
    said = "This rule denies calls" if rule.deny else "Saved" if before and before.confirmed else "This is a rule now"
    undo = partial(service.put_rule_back, saved, rule) if saved and not is_repeated else None
    return undoing.done(view, f"{said}: {shortened(rule.text, 60)}", here, id, undo)


def _save(view: View, before: Rule | None, text: str) -> Rule:
    command, path = (view.posted.get(name, "").strip() or None for name in ("command", "path"))
    deny = bool(view.posted.get("deny"))
    if deny and not (command or path):
        raise BackstoryError("A rule can deny only what it names. Fill in a command or files.")
    view.check_nothing_is_lost(_written(text, command, path, deny), _as_it_reads(before) if before else None)
    if before:
        return view.service.edit_rule(_banks(view), before.id, text, (command, path, deny))
    return view.service.add_rule(view.bank, text, command, path, deny)


def _mark(view: View, lesson: Rule, how: Literal["unhelpful", "helpful"]) -> Response:
    """A lesson is read off its memories, so the mark is kept on those."""
    if how == "helpful":
        ids, said = list(lesson.unhelpful), "The mark is taken back"
    else:
        ids = [one.id for one in view.service.numbered(lesson.sources[:1]) if not lesson.unhelpful]
        said = "Agents are no longer given this"
    for one in ids:
        view.service.mark(_banks(view), one, how)
    return view.done(f"{said}: {shortened(lesson.text, 60)}", view.link("rules"))
