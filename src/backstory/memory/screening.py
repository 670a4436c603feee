"""Keeps out of new turns what only memory knows must stay out: a conversation's secrets, and forgotten sentences."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from backstory.core.records import USER, Turn
from backstory.memory.drafts import Draft, drafted
from backstory.memory.embedding import Embedding
from backstory.storage import documents, kept_out, redacting
from backstory.storage.store import Store
from backstory.text import sentences
from backstory.text.clean import mapped, plain
from backstory.text.known_secrets import KnownSecrets, masked
from backstory.text.redact import secrets_in


@dataclass(frozen=True, slots=True)
class Screened:
    drafts: list[Draft]
    secrets: KnownSecrets


class Screening:
    def __init__(self, store: Store, embedding: Embedding) -> None:
        self._store, self._database = store, store.database
        self._embedding, self.sweep = embedding, store.scheduler.add("redaction", self._redact_what_is_stored)

    def screen(
        self,
        bank: str,
        document: str,
        turns: Sequence[Turn],
        *,
        are_history: bool = False,
        is_late: bool = False,
        from_an_agent: bool,
        unstored: Iterable[str] = (),
    ) -> Screened:
        """`unstored` is more of the conversation, which may name a secret. Call it outside any transaction."""

        def draft(turn: Turn) -> Draft:
            self._store.right_of_way.give_way()
            return drafted(turn, turn.at if are_history and turn.at else self._store.clock())

        drafts = list(map(draft, turns))
        labelled = (turn.text for turn, made in zip(turns, drafts, strict=True) if made.was_redacted)
        values = {value for text in (*labelled, *unstored) for value in secrets_in(plain(text))}
        # A single note has no later turns, so nothing of its secrets is kept.
        secrets = self._learn(bank, document, values, keep=any(turn.kind != "note" for turn in turns) or not turns)
        forgotten = self.forgotten() if from_an_agent and turns else sentences.Forgotten(())
        for place, turn in enumerate(turns):
            # What is read as it happens is later than any forget, whatever the clock says.
            without = partial(forgotten.without, said_at=turn.at if is_late else None)
            change = partial(_masked, secrets, str if turn.speaker == USER else without)
            if (screened := _changed(turn, change, secrets)) != turn:
                drafts[place] = draft(screened)
        return Screened(drafts, secrets)

    def apply_current_rules(self) -> None:
        """What an earlier version stored may hold secrets that this one knows."""
        if not redacting.is_current(self._database):
            self.sweep.wake()

    def _redact_what_is_stored(self) -> None:
        def carry_on() -> bool:
            self._store.right_of_way.give_way()
            return not self.sweep.is_closed

        if redacting.apply_current_rules(self._database, carry_on):
            self._store.indexes.renew_open()
            self._database.scrub()
            self._embedding.look_again()

    def secrets(self, document: str) -> KnownSecrets:
        return KnownSecrets(document, json.loads(self._database.state(f"secrets:{document}") or "[]"))

    def forgotten(self) -> sentences.Forgotten:
        with self._database.reading() as db:
            return sentences.Forgotten(kept_out.sentences(db))

    def _learn(self, bank: str, document: str, values: set[str], *, keep: bool) -> KnownSecrets:
        known = self.secrets(document)
        if KnownSecrets(document, values=values).marks <= known.marks:
            return known
        with self._database.writing() as db:
            known = KnownSecrets(document, self.secrets(document).marks, values)
            if keep:
                self._database.set_state(f"secrets:{document}", json.dumps(sorted(known.marks)))
            # It may have been said before anything called it a secret.
            touched = [
                found
                for found in self._store.banks(bank)
                for document_id in documents.ids_named(db, [found.id], document)
                if redacting.in_document(self._database, document_id, partial(masked, values=values))
            ]
        if touched:
            self._store.finish_erasing(touched)
            self._embedding.look_again()
        return known


def _masked(secrets: KnownSecrets, then: Callable[[str], str], text: str) -> str:
    return then(secrets.masked(text))


def _changed(turn: Turn, change: Callable[[str], str], secrets: KnownSecrets) -> Turn:
    text = change(turn.text)
    if text != turn.text and not any(map(str.isalnum, text.replace(sentences.MARK, ""))):
        text = ""
    if text != turn.text:
        turn = replace(turn, step=mapped(turn.step, change))
    if not secrets.marks:
        return replace(turn, text=text)
    beside = ("own_words", "context", "branch", "files", "entities", "metadata", "step")
    return replace(turn, text=text, **{name: mapped(getattr(turn, name), secrets.masked) for name in beside})
