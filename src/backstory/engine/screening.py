"""Keeps out of new turns what only memory knows must stay out: a conversation's secrets, and forgotten sentences."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from backstory.engine.retain import Draft
from backstory.records import USER, Turn
from backstory.store import documents, kept_out, redacting
from backstory.text import sentences
from backstory.text.clean import mapped, plain
from backstory.text.known_secrets import KnownSecrets, masked
from backstory.text.redact import secrets_in

if TYPE_CHECKING:
    from backstory.engine.engine import Engine


@dataclass(frozen=True, slots=True)
class Screened:
    drafts: list[Draft]
    secrets: KnownSecrets


class Screening:
    def __init__(self, engine: "Engine") -> None:
        self._engine, self._database = engine, engine.database

    def screen(
        self,
        bank: str,
        document: str,
        turns: Sequence[Turn],
        draft: Callable[[Turn], Draft],
        *,
        from_an_agent: bool,
        unstored: Iterable[str] = (),
    ) -> Screened:
        """`unstored` is more of the conversation, which may name a secret. Call it outside any transaction."""
        drafts = list(map(draft, turns))
        labelled = (turn.text for turn, made in zip(turns, drafts, strict=True) if made.was_redacted)
        values = {value for text in (*labelled, *unstored) for value in secrets_in(plain(text))}
        # A single note has no later turns, so nothing of its secrets is kept.
        secrets = self._learn(bank, document, values, keep=any(turn.kind != "note" for turn in turns) or not turns)
        forgotten = self.forgotten() if from_an_agent and turns else sentences.Forgotten(())
        for place, turn in enumerate(turns):
            change = secrets.masked if turn.speaker == USER else lambda text: forgotten.without(secrets.masked(text))
            if (screened := _changed(turn, change, secrets)) != turn:
                drafts[place] = draft(screened)
        return Screened(drafts, secrets)

    def secrets(self, document: str) -> KnownSecrets:
        return KnownSecrets(document, json.loads(self._database.state(f"secrets:{document}") or "[]"))

    def forgotten(self) -> sentences.Forgotten:
        with self._database.reading() as db:
            return sentences.Forgotten(kept_out.sentence_marks(db))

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
                for found in self._engine.existing(bank)
                for document_id in documents.ids_named(db, found.id, document)
                if redacting.in_document(self._database, document_id, partial(masked, values=values))
            ]
        if touched:
            self._engine.forgetting.finish(touched)
            self._engine.embedding.look_again()
        return known


def _changed(turn: Turn, change: Callable[[str], str], secrets: KnownSecrets) -> Turn:
    text = change(turn.text)
    if text != turn.text and not any(map(str.isalnum, text.replace(sentences.MARK, ""))):
        text = ""
    if not secrets.marks:
        return replace(turn, text=text)
    beside = ("own_words", "context", "branch", "files", "entities", "metadata")
    return replace(turn, text=text, **{name: mapped(getattr(turn, name), secrets.masked) for name in beside})
