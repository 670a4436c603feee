"""Rules, and the habits that wait for the user's word."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.guidance import Rule
from backstory.server.ui.view import Text, View, Viewer, Writer
from backstory.text.clean import shortened

router = APIRouter()
Action = Annotated[Literal["add", "edit", "confirm", "deny", "remove"], Form()]
_RESTORED = ("text", "command", "path", "deny", "into", "source")


def _banks(view: View) -> list[str]:
    is_personal_too = view.scope.is_private and view.site.machine
    return list(dict.fromkeys([*view.scope.own, *[view.scope.personal] * bool(is_personal_too)]))


def listed_rules(view: View) -> list[Rule]:
    """Returns the rules, lessons and suggestions of this view."""
    listed = view.service.rules_and_lessons(_banks(view))
    return [replace(rule, also_in=tuple(filter(view.access.reaches, rule.also_in))) for rule in listed]


@router.get("/rules")
def rules(view: Viewer) -> Response:
    return view.show("rules", rules=listed_rules(view))


@router.post("/rules")
def change_rule(view: Writer, action: Action, id: Text = "", text: Text = "") -> Response:
    banks, here = _banks(view), view.link("rules")
    if action == "remove":
        with suppress(NotFound):
            view.service.remove_rule(banks, id)
        # These come from the form and not from the rule, so that a second click offers the same.
        fields = {name: view.posted.get(name, "") for name in _RESTORED} | {"action": "add"}
        was_a_rule = bool(view.posted.get("confirmed"))
        offer = {"path": "rules", "label": "Undo" if was_a_rule else "Keep it as a rule", "fields": fields}
        return view.done(f"{'Removed' if was_a_rule else 'Dismissed'}: {shortened(text, 60)}", here, offer)
    try:
        rule = None if action == "add" else view.service.rule(banks, id)
    except NotFound:
        raise NotFound("That rule or habit has been removed since you opened the page.") from None
    try:
        view.check_nothing_is_lost(text, rule.wording if rule and action == "edit" else None)
        if action == "add":
            rule = _add(view, text)
        elif action == "edit":
            rule = view.service.edit_rule(banks, id, text)
        else:
            rule = view.service.confirm_rule(banks, id, deny=action == "deny")
    except BackstoryError as error:
        if not view.posted.get("form"):
            raise
        return rules(view.refusing("command" if "command" in str(error) and action == "add" else "text", error))
    return view.done(
        f"{'This rule now denies its command' if rule.deny else 'This is a rule now'}: {shortened(rule.text, 60)}", here
    )


def _add(view: View, text: str) -> Rule:
    command, path, deny, into, source = (view.posted.get(name, "").strip() for name in _RESTORED[1:])
    if deny and not (command or path):
        raise BackstoryError("A rule can deny only what it names. Fill in a command or files.")
    sources = []
    with suppress(NotFound):
        sources = [view.service.get(_banks(view), source).number] if source else []
    bank = into if into in _banks(view) else view.bank
    return view.service.add_rule(bank, text, command or None, path or None, bool(deny), sources)
