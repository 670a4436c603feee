"""Copies banks from a running Hindsight server, and takes over its plugin's settings."""

import json
import os
import sys
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import typer

from backstory.cli import common
from backstory.cli.common import client
from backstory.core import settings
from backstory.core.access import Delivery
from backstory.core.errors import BackstoryError, NotFound
from backstory.core.guidance import Directive, Page
from backstory.core.records import Turn
from backstory.sync.remote import Remote, bank_path
from backstory.text.conversation import MOST_CHARACTERS, turns_of

AT_ONCE = 50
# The plugin's key, the end of its variable, and our setting.
_ADOPTED = (
    ("bankId", "BANK_ID", "bank.fixed"),
    ("autoRecall", "AUTO_RECALL", "auto_recall"),
    ("autoRetain", "AUTO_RETAIN", "auto_retain"),
    ("recallBudget", "RECALL_BUDGET", "recall.budget"),
    ("recallMaxTokens", "RECALL_MAX_TOKENS", "recall.max_tokens"),
    ("recallTypes", "RECALL_TYPES", "recall.types"),
    ("retainToolCalls", "RETAIN_TOOL_CALLS", "retain.tool_calls"),
    ("debug", "DEBUG", "debug"),
    ("recallAdditionalBanks", "", "bank.extra"),
    ("directoryBankMap", "", "bank.folders"),
)


def import_hindsight(url: str | None, banks: list[str], yes: bool, as_json: bool) -> None:
    plugin = _plugin_settings()
    theirs = (plugin.get("hindsightApiUrl") or "").rstrip("/")
    url = (url or os.environ.get("HINDSIGHT_API_URL") or theirs or "http://127.0.0.1:8888").rstrip("/")
    # The plugin's token goes only to the plugin's server.
    server = Remote(
        url, os.environ.get("HINDSIGHT_API_KEY") or (plugin.get("hindsightApiToken") if url == theirs else None)
    )
    copied = {
        bank: _copy(server, bank)
        for bank in banks or [one["bank_id"] for one in server.every("/v1/default/banks", "banks")]
    }
    lines = [f"{bank}: {common.count(count, 'new memory', 'new memories')}" for bank, count in copied.items()]
    common.show(as_json, {"banks": copied}, "\n".join(lines) or f"{url} has no banks.")
    _offer_settings(plugin, yes)
    if copied and not settings.load(client().home.settings).bank.fixed:
        common.note(
            "To recall from one of these in a project, name it in `bank.folders`, `bank.extra` or `bank.fixed`."
        )


def _copy(server: Remote, bank: str) -> int:
    daemon, stored, batch = client(), 0, list[Delivery]()
    here = {document.name for document in daemon.documents([bank], limit=10**9)[0]}
    for delivery in _deliveries(server, bank):
        batch.append(_keyed(bank, replace(delivery, original=None) if delivery.document in here else delivery))
        if len(batch) == AT_ONCE or sum(len(one.original or "") for one in batch) > MOST_CHARACTERS:
            stored, batch = stored + len(daemon.deliver(bank, batch, history=True)), []
    stored += len(daemon.deliver(bank, batch, history=True))
    own = server.call("GET", bank_path(bank, "/config")).get("overrides") or {}
    names = {name: name for name in ("reflect_mission", "retain_mission", "observations_mission")}
    names |= {f"disposition_{trait}": trait for trait in ("skepticism", "literalism", "empathy")}
    names |= {"retain_custom_instructions": "retain_instructions", "enable_observations": "consolidate"}
    changes = {ours: own[name] for name, ours in names.items() if own.get(name) is not None}
    if own.get("retain_extraction_mode") in ("verbatim", "chunks"):
        changes["extract"] = False
    daemon.change_profile(bank, **changes)
    known = {one.name for one in daemon.directives(bank)}
    for one in server.every(bank_path(bank, "/directives"), active_only=False):
        if one["name"] not in known:
            directive = Directive(
                name=one["name"],
                content=one["content"],
                priority=one["priority"],
                active=one["is_active"],
                tags=tuple(one["tags"]),
            )
            daemon.save_directive(bank, directive)
    for page in _pages(server, bank):
        if all(page.id != ours.id for ours in daemon.pages(bank)):
            daemon.save_page(bank, page)
    return stored


def _keyed(bank: str, delivery: Delivery) -> Delivery:
    """Gives each turn a stable key, so that a second import only adds, and undoes no edit or erasure made here."""
    seen, turns = Counter[str](), []
    for turn in delivery.turns:
        seen[turn.text] += 1
        key = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([bank, delivery.document, turn.text, seen[turn.text]]))
        turns.append(replace(turn, key=key.hex))
    return replace(delivery, turns=tuple(turns))


def _pages(server: Remote, bank: str) -> Iterator[Page]:
    """Yields a bank's pages and mental models. A folder comes before what is in it."""
    models = {
        one["id"]: Page(
            id=one["id"],
            kind="model",
            name=one["name"],
            question=one["source_query"],
            tags=tuple(one.get("tags") or ()),
            max_tokens=one.get("max_tokens") or 2048,
        )
        for one in server.every(bank_path(bank, "/mental-models"), detail="content")
    }
    nodes = []
    with suppress(NotFound):
        nodes = server.call("GET", bank_path(bank, "/knowledge-base/tree"))["roots"]
    for node in nodes:
        nodes.extend(node.get("children") or ())
        if node["kind"] == "folder":
            yield Page(id=node["id"], kind="folder", name=node["name"], parent=node.get("parent_id"))
        elif model := models.pop(node.get("mental_model_id"), None):
            yield replace(model, kind="page", name=node["name"], parent=node.get("parent_id"))
    yield from models.values()


def _deliveries(server: Remote, bank: str) -> Iterator[Delivery]:
    """Yields each document as it was sent, with the facts that were drawn from it."""
    facts: dict[str | None, list[dict[str, Any]]] = {}
    for fact in server.every(bank_path(bank, "/memories/list")):
        if fact.get("state") != "invalidated":
            facts.setdefault(fact.get("document_id"), []).append(fact)
    invalidated = server.every(bank_path(bank, "/memories/list"), state="invalidated")
    untrue = {fact.get("document_id") for fact in invalidated if fact.get("state") == "invalidated"}
    for listed in server.every(bank_path(bank, "/documents")):
        try:
            document = server.call("GET", bank_path(bank, f"/documents/{quote(listed['id'], safe='')}"))
        except NotFound:
            continue  # Deleted since it was listed.
        text, given = document.get("original_text") or "", document.get("retain_params") or {}
        if listed["id"] in untrue:
            text = ""  # It says what was invalidated, so only the facts that still hold are taken.
        said = [
            turn for at in range(0, len(text), MOST_CHARACTERS) for turn in turns_of(text[at : at + MOST_CHARACTERS])
        ]
        at = datetime.fromisoformat(given.get("event_date") or document["created_at"])
        metadata = {key: str(value) for key, value in (document.get("document_metadata") or {}).items()}
        turns = [
            replace(
                turn,
                at=turn.at or at,
                context=given.get("context"),
                tags=tuple(document.get("tags") or ()),
                metadata=metadata,
            )
            for turn in said
        ]
        # Without a model, Hindsight's facts are only pieces of the text.
        whole = "\n".join([text, *(turn.text for turn in said)])
        drawn = [
            _turn_of(fact)
            for fact in facts.pop(listed["id"], [])
            if fact["text"][:80] not in whole and not (text and fact["text"].startswith(("[{", '{"')))
        ]
        yield Delivery(document=listed["id"], turns=(*turns, *drawn), original=text or None)
    for fact in (fact for some in facts.values() for fact in some):
        yield Delivery(document=f"hindsight:{fact['id']}", turns=(_turn_of(fact),))


def _turn_of(fact: dict[str, Any]) -> Turn:
    when = fact.get("mentioned_at") or fact.get("date")
    return Turn(
        speaker="hindsight",
        text=fact["text"],
        kind="note",
        at=datetime.fromisoformat(when) if when else None,
        context=fact.get("context"),
        tags=tuple(fact.get("tags") or ()),
    )


def _plugin_settings() -> dict[str, Any]:
    path = Path("~/.hindsight/claude-code.json").expanduser()
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise BackstoryError(f"{path} is not a JSON object: {error}. Correct it or move it away.") from None


def _offer_settings(plugin: dict[str, Any], yes: bool) -> None:
    import tomlkit

    variables = {
        name.removeprefix("HINDSIGHT_CC_"): value
        for name, value in os.environ.items()
        if name.startswith("HINDSIGHT_CC_")
    }
    changes, left = {}, [*plugin, *(f"HINDSIGHT_CC_{name}" for name in variables)]
    for key, variable, ours in _ADOPTED:
        value = variables.get(variable, plugin.get(key))
        if isinstance(value, dict):
            table = tomlkit.inline_table()
            table.update(value)
            value = table.as_string()
        text = value if isinstance(value, str) else json.dumps(value)
        # Observations alone would mean nothing is injected until a model has made some.
        useless = (key == "recallTypes" and "world" not in text and "experience" not in text) or (
            key == "bankId" and plugin.get("dynamicBankId")
        )
        if value is not None and not useless:
            changes[ours] = text
            left = [name for name in left if name not in (key, f"HINDSIGHT_CC_{variable}")]
    if left:
        common.note(f"Not taken over: {', '.join(left)}.")
    if changes:
        common.note(
            "\n".join(["The plugin's settings would become:", *(f"  {key} = {text}" for key, text in changes.items())])
        )
        if yes or (sys.stdin.isatty() and typer.confirm("Take them over?", err=True)):
            for key, text in changes.items():
                settings.change(client().home.settings, key, text)
        else:
            common.note("They were not taken over. --yes does it.")
