"""Rules go to a server as documents. A teammate's arrives unconfirmed, so it is shown and denies nothing."""

import json
import uuid
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from backstory.companion.team.servers import Server
from backstory.engine.engine import Engine
from backstory.engine.retain import label
from backstory.errors import BackstoryError, NotFound
from backstory.records import Link, Rule
from backstory.remote import bank_path
from backstory.store import rules

TAG = "backstory:rule"


def exchange(engine: Engine, server: Server, link: Link) -> None:
    base, theirs = bank_path(link.remote_bank), dict[str, dict[str, Any]]()
    with suppress(NotFound):
        listed = server.remote.every(f"{base}/documents", tags=TAG, tags_match="all_strict")
        theirs = {one["id"].removeprefix("rule:"): one.get("document_metadata") or {} for one in listed}
    ours = {rule.id: rule for rule in engine.rulebook.rules([link.bank])}
    key = f"rules:{link.server}:{link.remote_bank}"
    exchanged = set(json.loads(engine.database.state(key) or "[]"))
    for rule in ours.values():
        fields = _fields(rule, link.author)
        if rule.author is None and (rule.created_at >= link.since or link.pushing_to) and theirs.get(rule.id) != fields:
            item = {"content": rule.text, "document_id": f"rule:{rule.id}", "tags": [TAG], "metadata": fields}
            server.remote.call("POST", f"{base}/memories", {"items": [item | {"author": link.author}]})
            exchanged.add(rule.id)
        elif _follows_the_server(rule) and rule.id not in theirs:
            with engine.database.writing() as db:
                rules.delete(db, rule.id)
    for rule_id, fields in theirs.items():
        here = ours.get(rule_id)
        if rule_id in exchanged and not here and fields.get("author") == link.author:
            server.remote.call("DELETE", f"{base}/documents/rule:{quote(rule_id, safe='')}")
        elif _follows_the_server(here) if here else rule_id not in exchanged:
            with suppress(BackstoryError, KeyError, ValueError):
                engine.rulebook.save(
                    Rule(
                        id=str(uuid.UUID(rule_id)),
                        bank=link.bank,
                        text=fields["text"],
                        command=fields["command"] or None,
                        path=fields["path"] or None,
                        deny=fields["deny"] == "True",
                        author=label(fields["author"]) or "team",
                        created_at=here.created_at if here else engine.clock(),
                    )
                )
                exchanged.add(rule_id)
    engine.database.set_state(key, json.dumps(sorted(exchanged)))


def _follows_the_server(rule: Rule) -> bool:
    """Once confirmed, a teammate's rule stays as it was."""
    return rule.author is not None and not rule.confirmed


def _fields(rule: Rule, author: str) -> dict[str, str]:
    trigger = {"command": rule.command or "", "path": rule.path or ""}
    return {"text": rule.text, **trigger, "deny": str(rule.deny), "author": author}
