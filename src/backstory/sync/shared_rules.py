"""Rules go to a server as documents. A teammate's arrives unconfirmed, so it is shown and denies nothing."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from backstory.core.access import Link
from backstory.core.errors import BackstoryError, NotFound
from backstory.core.guidance import Rule
from backstory.core.records import NEVER, RULE_TAG
from backstory.core.sharing import ALIVE, RULE, Outdated
from backstory.memory.engine import Engine
from backstory.storage import copies
from backstory.sync.hindsight import REMOVED
from backstory.sync.remote import bank_path
from backstory.sync.servers import Server
from backstory.text.clean import label

Listed = Mapping[str, Mapping[str, Any]]  # The fields of each rule on the server, by its id there.


def exchange(memory: Engine, server: Server, link: Link, banks: Collection[str], *, may_write: bool) -> bool:
    """Syncs the rules of `banks`, which share the link's remote bank. Returns whether there is an erasure to send."""
    theirs: Listed = {}
    with suppress(NotFound):
        listed = server.remote.every(bank_path(link.remote_bank, "/documents"), tags=RULE_TAG, tags_match="all_strict")
        theirs = {one["id"]: one.get("document_metadata") or {} for one in listed}
    withdraw(memory, link, {name: fields.get("author", "") for name, fields in theirs.items() if REMOVED in fields})
    theirs = {name: fields for name, fields in theirs.items() if REMOVED not in fields}
    has_erasures = may_write and _send(memory, server, link, banks, theirs)
    return (_receive(memory, link, theirs) or has_erasures) and may_write


def enter(memory: Engine, link: Link, *, earlier_too: bool = False) -> None:
    own = [rule for rule in memory.rulebook.rules([link.bank]) if rule.author is None]
    memory.sharing.enter_rules(link, own, earlier_too=earlier_too)


def withdraw(memory: Engine, link: Link, withdrawn: Mapping[str, str]) -> None:
    """Withdraws the rules in `withdrawn`, which maps ids to who removed them. One that is only missing there stays."""
    for rule in memory.rulebook.rules([link.bank]) if withdrawn else ():
        author = withdrawn.get(RULE + rule.id)
        if author is not None and _follows_the_server(rule, link) and rule.author == _author(author):
            memory.rulebook.withdraw(rule)


def outdate(memory: Engine, link: Link, edits: Sequence[Outdated]) -> None:
    """Withdraws the rules whose later wording the server lacks. That wording may still arrive."""
    ours = {RULE + rule.id: rule for rule in memory.rulebook.rules([link.bank])} if edits else {}
    for edit in edits:
        rule = ours.get(edit.id)
        is_older = rule is not None and (rule.edited_at or NEVER) < edit.edited_at
        if rule and is_older and _follows_the_server(rule, link) and rule.author == _author(edit.author):
            memory.rulebook.withdraw(rule, reworded_at=edit.edited_at)


def _send(memory: Engine, server: Server, link: Link, banks: Collection[str], theirs: Listed) -> bool:
    ledger = memory.sharing
    enter(memory, link)
    sent, ours = ledger.rule_copies(link), {rule.id: rule for rule in memory.rulebook.rules([link.bank])}
    moved = ledger.rules_outside(banks, [rule_id for rule_id, _ in sent])
    if erased := [copy.remote_id for rule_id, copy in sent if rule_id in moved and copy.state in ALIVE]:
        memory.write(copies.set_state, link, erased, "erasing", ALIVE)
    for rule_id, copy in sent:
        rule, there = ours.get(rule_id), theirs.get(copy.remote_id)
        if not rule or rule.author is not None or copy.state not in ALIVE or (copy.state == "lost" and not there):
            continue
        fields = _fields(rule, link.author, ledger.quoted_by(rule))
        # Hindsight may be slow to list one, or its bank may have been deleted.
        if is_due := (there != fields if there or server.is_backstory else copy.state != "sent"):
            item = {"content": rule.text, "document_id": copy.remote_id, "tags": [RULE_TAG], "metadata": fields}
            server.remote.call(
                "POST", bank_path(link.remote_bank, "/memories"), {"items": [item | {"author": link.author}]}
            )
        if is_due or copy.state != "sent":
            memory.write(copies.note_rule_sent, link, copy.remote_id, rule.edited_at)
    return bool(memory.read(copies.with_erased_text, link, 1))


def _receive(memory: Engine, link: Link, theirs: Listed) -> bool:
    """Takes in the server's rules, and returns whether there is an erasure to send."""
    has_erasures = False
    sent = {copy.remote_id: (rule_id, copy) for rule_id, copy in memory.sharing.rule_copies(link)}
    ours = {rule.id: rule for rule in memory.rulebook.rules([link.bank])}
    for remote_id, fields in theirs.items():
        rule_id, copy = sent.get(remote_id, (remote_id.removeprefix(RULE), None))
        here = ours.get(rule_id)
        if (copy and copy.state not in ALIVE) or (here and not _follows_the_server(here, link)):
            continue
        with suppress(BackstoryError, KeyError, ValueError):
            rule = Rule(
                id=str(uuid.UUID(rule_id)),
                bank=link.bank,
                text=fields["text"],
                command=fields["command"] or None,
                path=fields["path"] or None,
                deny=fields["deny"] == "True",
                confirmed=link.is_personal,
                author=_author(fields["author"]),
                created_at=here.created_at if here else memory.clock(),
                edited_at=datetime.fromisoformat(fields["edited_at"]).astimezone() if "edited_at" in fields else None,
            )
            if copy and not here:
                # A restore took it from this machine, where it was made. Only the user's word lets it deny again.
                sources = memory.sharing.source_of(rule, fields["quotes"]) if "quotes" in fields else ()
                if sources is None:
                    memory.write(copies.set_state, link, [remote_id], "erasing", ALIVE)
                    has_erasures = True
                    continue
                rule = replace(rule, author=None, confirmed=not rule.deny, sources=sources)
            if rule != here and memory.sharing.admit_rule(rule, is_received=copy is None):
                memory.rulebook.save(rule)
    return has_erasures


def _follows_the_server(rule: Rule, link: Link) -> bool:
    """Tells whether the server may change a rule: a teammate's until it is confirmed, a personal one always."""
    return rule.author is not None and (link.is_personal or not rule.confirmed)


def _author(name: str) -> str:
    return label(name) or "team"


def _fields(rule: Rule, author: str, quotes: str | None) -> dict[str, str]:
    trigger = {"command": rule.command or "", "path": rule.path or ""}
    version = {"edited_at": rule.edited_at.isoformat()} if rule.edited_at else {}
    return {
        "text": rule.text,
        **trigger,
        "deny": str(rule.deny),
        "author": author,
        **version,
        **({"quotes": quotes} if quotes else {}),
    }
