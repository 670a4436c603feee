"""`backstory edit` and `backstory forget`. Each says what it left as it was, and offers that too."""

import re
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import typer

from backstory.cli import common
from backstory.cli.common import AsJson, BankOption, Yes, client, count
from backstory.cli.memories import MemoryId, given_text
from backstory.core.errors import BackstoryError, NotFound
from backstory.core.guidance import Rule
from backstory.core.listings import Erased, Related
from backstory.core.records import SHORT_ID, Memory
from backstory.server import wire
from backstory.text import periods
from backstory.text.clean import shortened
from backstory.text.sentences import has_every_word

app = typer.Typer()

MOST_SHOWN, LISTED = 5, 1000


@app.command()
def edit(
    memory_id: MemoryId,
    text: Annotated[str | None, typer.Argument(help="The new text. Without it, stdin is read.")] = None,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Correct a memory. The old text is erased, and no import brings it back."""
    banks, daemon = common.scope(bank).banks, client()
    before, left = daemon.get(banks, memory_id), daemon.related(banks, memory_id)
    text = given_text(text)
    for rule in daemon.rules_after_an_edit(banks, memory_id, text) if sys.stdin.isatty() else ():
        common.confirm(
            f"The rule {rule.id[:SHORT_ID]} quotes the old words, and goes with them. Edit?", bool(rule.text)
        )
    erased = daemon.rewrite(banks, memory_id, text)
    memory = daemon.get(banks, before.id)
    lines = [common.line(memory), *erased.remarks]
    lines += _same_text(left.same_text, bank, "Edit each, or forget them") if erased.count else []
    common.show(as_json, wire.memory(memory) | wire.related(left) | wire.changed_rules(erased), "\n".join(lines))


@app.command()
def forget(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="The ids of memories, or a conversation's.")
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Every passage of the memory's message.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Forget the whole bank.")] = False,
    search: Annotated[str | None, typer.Option(help="Every memory that has all of these words.")] = None,
    older_than: Annotated[str | None, typer.Option(help="Every memory older than this, such as 90d or a date.")] = None,
    bank: BankOption = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase a memory, a conversation, what a search finds, what is old, or a bank, for good."""
    tidies = search is not None or older_than is not None
    if bool(targets) + everything + tidies != 1:
        raise BackstoryError("Give the id of a memory or a conversation, or --search or --older-than, or --all.")
    scope, left = common.scope(bank), Related(same_text=(), rest_of_message=(), rules=())
    # The transcripts are read first, so that the question counts all that has been said.
    with suppress(BackstoryError):  # `status` names a transcript that cannot be read.
        client().read_transcripts()
    banks = [*scope.own, *[scope.personal] * bool(search and not bank)] if tidies else scope.banks
    if tidies:
        erased = _tidy(banks, search, older_than, yes)
    elif not targets:
        erased = _forget_banks(scope.own, yes)
    else:
        try:
            erased, left = _forget_memories(banks, targets, whole, yes)
        except NotFound:
            if len(targets) > 1:
                raise
            erased = _forget_conversation(banks, targets[0], yes)
    if erased.count and not everything:
        _tell_the_server(banks)
    lines = [f"Forgot {count(erased.count, 'memory', 'memories')}.", *replace(erased, set_aside=()).remarks]
    lines += _deal_with_damaged_files(erased.set_aside, yes)
    lines += _still_holding(banks, search.split()) if search and older_than is None else []
    if rest := left.rest_of_message:
        lines.append(f"The rest of that message is still stored, in {count(len(rest), 'passage')}.")
        lines.append(f"To forget the whole message: {_command(['--whole', rest[0].short_id], bank)}")
    lines += _same_text(left.same_text, bank, "To forget that too")
    common.show(as_json, wire.deleted(erased) | wire.related(left) | {"set_aside": erased.set_aside}, "\n".join(lines))


def _still_holding(banks: Sequence[str], words: Sequence[str]) -> Iterator[str]:
    for rule in client().rules(banks):
        if has_every_word(" ".join(filter(None, [rule.text, rule.command, rule.path])), words):
            yield f"The rule {rule.short_id} still has those words. `backstory rule remove {rule.short_id}` erases it."
    for path in client().copies_with(banks, words):
        yield f"{path} is an earlier copy that still has those words. Delete it to erase them."


def _confirm(question: str, banks: Collection[str], rules: Sequence[Rule], yes: bool) -> None:
    """Asks to confirm, and warns of all else that the erasure reaches. `banks` hold the user's own memories in it."""
    warnings = [
        f"The rule {rule.short_id} quotes it, and goes too unless it also has words of your own." for rule in rules
    ]
    for server in sorted({link.server or "" for link in client().sharing(banks).links}):
        warnings.append(f"What you shared of it is erased on the server {server} too, and on your teammates' machines.")
    if yes and len(warnings) > len(rules):
        common.note("\n".join(warnings[len(rules) :]))
    common.confirm("\n".join([*warnings, question]), yes)


def _tell_the_server(banks: Sequence[str]) -> None:
    if (state := client().sharing(banks)).links:
        has_synced, state = client().sync(), client().sharing(banks)
        if not has_synced:
            common.note(" ".join(["The server's copy is erased once it can be reached.", *state.problems]))
    for hindrance in state.hindrances:
        common.note(f"{hindrance} Erasures wait for that too.")
    if stopped := state.stopped:
        common.note(
            f"What {', '.join(stopped)} shared before you disconnected is erased on the server if you connect again."
        )


def _deal_with_damaged_files(paths: Sequence[str], yes: bool) -> list[str]:
    """Offers to delete damaged files. No text can be taken out of one reliably, and it may hold an only copy."""
    if not paths:
        return []
    named = " and ".join(paths)
    question = f"{named} was set aside as damaged. It may hold this text, or the only copy of something. Delete it?"
    if yes or typer.confirm(question, err=True):
        client().delete_set_aside(paths)
        return [f"Deleted {named}, which was set aside as damaged and may have held the text."]
    return Erased(set_aside=tuple(paths)).remarks


def _tidy(banks: Sequence[str], search: str | None, age: str | None, yes: bool) -> Erased:
    if search is not None and not any(len(word) > 1 for word in search.split()):
        raise BackstoryError("--search needs a word of two or more characters.")
    chosen = (banks, search or "", None if age is None else periods.before(age, datetime.now(UTC)))
    doomed = client().matching(*chosen, LISTED)
    if not ((total := doomed.listing.total) or doomed.titles or doomed.log_entries):
        common.note(f"Nothing in {', '.join(banks)} matches.")
        return Erased()
    lines = [shortened(common.line(memory), 160) for memory in doomed.listing.items]
    lines += [f"… and {total - LISTED:,} more."] * (total > LISTED)
    lines += [f"A conversation's title: {title}" for title in doomed.titles]
    lines += [f"The wording of {count(doomed.log_entries, 'entry', 'entries')} in the log."] * bool(doomed.log_entries)
    lines += ["A lesson that rests on these alone goes with them."] * bool(total)
    if not yes:  # With --yes the reader may be an agent that is meant to forget this text.
        common.note("\n".join(lines))
    reached = banks if total > LISTED else _own_banks(doomed.listing.items)
    _confirm(f"Forget {count(total, 'memory', 'memories') if total else 'that'} for good?", reached, doomed.rules, yes)
    return client().erase_matching(*chosen, doomed.up_to)


def _forget_banks(banks: Sequence[str], yes: bool) -> Erased:
    doomed = [stats for stats in client().banks() if stats.name in banks]
    total, rules = sum(stats.memories for stats in doomed), client().rules(banks)
    what = count(total, "memory", "memories") + f" and {count(len(rules), 'rule')}" * bool(rules)
    elsewhere = [rule for rule in client().rules_going_with(banks) if rule.bank not in banks]
    _confirm(f"Forget {what} in {', '.join(banks)} for good?", (), elsewhere, yes)
    client().sync()  # An edit that still waits would otherwise become an erasure on the server.
    erased = sum((client().erase_bank(stats.name) for stats in doomed), Erased())
    if rules:
        common.note(f"The bank's {count(len(rules), 'rule')} went with it.")
    if client().sharing(banks).links:
        common.note("What the team's server has stays there.")
    return erased


def _forget_memories(banks: Sequence[str], targets: Sequence[str], whole: bool, yes: bool) -> tuple[Erased, Related]:
    named = {memory.id: memory for memory in (client().get(banks, target) for target in targets)}

    def related() -> Related:
        found = [client().related(banks, one, whole=whole) for one in named]
        same, rest = (
            tuple({one.id: one for some in found for one in getattr(some, name) if one.id not in named}.values())
            for name in ("same_text", "rest_of_message")
        )
        return Related(same_text=same, rest_of_message=rest, rules=tuple({one for some in found for one in some.rules}))

    left, asks = related(), not yes and sys.stdin.isatty()
    if not yes:
        common.note("\n".join(map(common.line, named.values())))
    _confirm(
        f"Forget {'the whole message' if whole else 'this'} for good?", _own_banks(named.values()), left.rules, yes
    )
    if asks and left.rest_of_message:
        more = count(len(left.rest_of_message), "more passage")
        if whole := typer.confirm(f"Its message has {more}. Forget the whole message?", err=True):
            left = related()
    chosen = list(named)
    if asks and left.same_text and typer.confirm("\n".join([*_others(left.same_text), "Forget that too?"]), err=True):
        others, left = [one.id for one in left.same_text], replace(left, same_text=())
        return client().erase(banks, chosen, whole=whole) + client().erase(banks, others), left
    return client().erase(banks, chosen, whole=whole), left


def _forget_conversation(banks: Sequence[str], target: str, yes: bool) -> Erased:
    with suppress(NotFound):
        found = client().list_memories(banks, document=target, limit=1)
        question = f"Forget that conversation's {count(found.total, 'memory', 'memories')} for good?"
        _confirm(question, _own_banks(found.items), client().rules_going_with(banks, target), yes)
        return client().erase_document(banks, target)
    if (shared := client().sharing(banks).on_hindsight) and re.fullmatch(r"[0-9a-f-]{8,36}", target):
        common.confirm("It is not on this machine. Forget it on the team's server for good?", yes)
        if gone := sum(client().erase_on_hindsight(bank, target) for bank in shared):
            return Erased(count=gone)
    raise NotFound(
        f"No memory or conversation in {', '.join(banks)} has the id {target!r}. `backstory list` shows ids."
    )


def _own_banks(memories: Iterable[Memory]) -> set[str]:
    """Returns the banks of the user's own memories. Forgetting a teammate's memory only hides it here."""
    return {memory.bank for memory in memories if not memory.from_team}


def _others(same: Sequence[Memory]) -> list[str]:
    """Lists other memories with the same text, but not the text: the reader may be an agent that is to forget it."""
    shown = (f"  {one.short_id}  {one.said_at.astimezone():%Y-%m-%d}  {one.origin}" for one in same[:MOST_SHOWN])
    return [f"The same text is still in {count(len(same), 'other memory', 'other memories')}:", *shown]


def _same_text(same: Sequence[Memory], bank: str | None, offer: str) -> list[str]:
    return [*_others(same), f"{offer}: {_command([one.short_id for one in same], bank)}"] if same else []


def _command(arguments: Sequence[str], bank: str | None) -> str:
    return shlex.join(["backstory", "forget", *arguments, *(["--bank", bank] if bank else [])])
