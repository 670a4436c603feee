"""Keeps out of new turns what only memory knows must stay out: a conversation's secrets, and forgotten sentences."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import takewhile
from typing import Any

from backstory.core.recording import Details
from backstory.core.records import USER, Turn
from backstory.memory.drafts import LONG, Draft, Drafted, drafted
from backstory.memory.embedding import Embedding
from backstory.storage import banks, documents, kept_out, redacting, secret_marks
from backstory.storage.store import Store
from backstory.text import sentences
from backstory.text.clean import MEMORY_TAGS, label, mapped, plain, without_blocks
from backstory.text.conversation import MOST_CHARACTERS
from backstory.text.known_secrets import KnownSecrets, SecretFinder
from backstory.text.redact import MARGIN, abridged, secrets_in

# Passages that are masked at once, and the seconds in which a waiting write takes its turn.
_PER_TRANSACTION, _BETWEEN_TRANSACTIONS = 150, 0.05


@dataclass(frozen=True, slots=True)
class Screened:
    drafts: list[Draft]
    secrets: SecretFinder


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
        ready: Drafted | None = None,
    ) -> Screened:
        """Drafts turns without secrets, which `unstored` text may name too. Call it outside any transaction."""

        def draft(turn: Turn) -> Draft:
            if ready and (earlier := ready.get(turn.key)) and earlier[0] == turn:
                return earlier[1]
            self._store.right_of_way.give_way()
            return drafted(turn, turn.at if are_history and turn.at else self._store.clock())

        # A short turn is searched for secrets only if its draft shows one.
        drafts = [None if len(turn.text) > LONG else draft(turn) for turn in turns]
        labelled = (turn.text for turn, made in zip(turns, drafts, strict=True) if not made or made.was_redacted)
        values = {value for text in {*labelled, *unstored} for value in secrets_in(plain(text))}
        # A single note has no later turns, so nothing of its secrets is kept.
        known = self._learn(bank, document, values, keep=any(turn.kind != "note" for turn in turns) or not turns)
        are_agents_notes = from_an_agent and turns and all(turn.kind == "note" for turn in turns)
        secrets = SecretFinder([known, *self.secrets_of_bank(bank).known]) if are_agents_notes else known.finder
        forgotten = self.forgotten() if from_an_agent and turns else sentences.Forgotten(())
        screened = []
        for turn, made in zip(turns, drafts, strict=True):
            # What is read as it happens is later than any forget, whatever the clock says.
            without = partial(forgotten.without, said_at=turn.at if is_late else None)
            mask = cache(partial(_masked, secrets))  # The user's own words are mostly the whole text.
            changed = _changed(turn, mask, str if turn.speaker == USER else without, has_secrets=secrets.has_any)
            screened.append(made if made and changed == turn else draft(changed))
        return Screened(screened, secrets)

    def details(self, bank: str, given: Details) -> Details:
        """Redacts what a host says of a conversation, and drops a title that repeats what was forgotten."""
        if given == Details():
            return given
        secrets, names = self.secrets_of_bank(bank), ("title", "pull_request", "parent")
        cleaned: dict[str, Any] = {name: label(secrets.cleaned(getattr(given, name))) for name in names}
        if self.forgotten().without(cleaned["title"], None) != cleaned["title"]:
            cleaned["title"] = ""
        return replace(given, **cleaned)

    def apply_current_rules(self) -> None:
        """Starts redacting what an earlier version stored, which may hold secrets that this one knows."""
        if not redacting.is_current(self._database):
            self.sweep.wake()

    def _redact_what_is_stored(self) -> None:
        def carry_on() -> bool:
            self._store.right_of_way.give_way()
            return not self.sweep.is_closed

        # The marks come first, since the rules note at their end that nothing is left to do.
        if not redacting.is_current(self._database):
            self._apply_marks(carry_on)
        if carry_on() and redacting.apply_current_rules(self._database, carry_on):
            self._store.indexes.renew_open()
            self._database.scrub()
            self._embedding.look_again()

    def _apply_marks(self, carry_on: Callable[[], bool]) -> None:
        """Masks conversations' secrets in commits and agents' notes, which an earlier release let repeat them."""
        with self._database.reading() as db:
            every = banks.every(db)
        for bank in takewhile(lambda _: carry_on(), every):
            if (secrets := self.secrets_of_bank(bank.name)).has_any:
                with self._database.reading() as db:
                    holding = secret_marks.repeating(db, [bank.id], secrets.masked)
                for document_id in holding:
                    redacting.in_document(self._database, document_id, secrets.masked)
                with self._database.writing() as db:
                    if secret_marks.mask_drafts(db, [bank.id], secrets.masked):
                        self._database.request_scrub()

    def secrets(self, document: str) -> KnownSecrets:
        return self._database.read(secret_marks.of_conversation, document)

    def secrets_of_bank(self, *names: str) -> SecretFinder:
        """Returns the secrets that these banks' commits and agents' notes must not repeat."""
        return self._database.read(secret_marks.of_banks, names)

    def forgotten(self) -> sentences.Forgotten:
        with self._database.reading() as db:
            return sentences.Forgotten(kept_out.sentences(db))

    def _learn(self, bank: str, document: str, values: set[str], *, keep: bool) -> KnownSecrets:
        known, new = self.secrets(document), KnownSecrets(document, values=values)
        if new.marks <= known.marks:
            return known
        # It may have been said, or committed, before anything called it a secret. Most of the search is
        # done before the transaction, so that other writes do not wait for it.
        with self._database.reading() as db:
            own = self._store.bank_ids(bank)
            reached = secret_marks.banks_reached(db, bank, document) if keep else []
            searched_to = secret_marks.last_number(db)
            holding = secret_marks.repeating(db, reached, new.masked, documents.ids_named(db, own, document))
        # The marks are kept last, so that after a crash the values are new again and this is finished.
        changed = {holding[one] for one in holding if self._mask_in_portions(one, new)}
        with self._database.writing() as db:
            known = KnownSecrets(document, self.secrets(document).marks | new.marks)
            if keep or changed:  # Backups may still hold what was just masked.
                secret_marks.keep(db, known)
            named = documents.ids_named(db, own, document)
            holding = secret_marks.repeating(db, reached, new.masked, named, after=searched_to)
            changed |= {holding[one] for one in holding if redacting.in_document(self._database, one, new.masked)}
            if has_drafts := secret_marks.mask_drafts(db, reached, new.masked):
                self._database.request_scrub()
            touched = [found for bank_id in changed if (found := banks.by_id(db, bank_id))]
        if touched or has_drafts:
            self._store.finish_erasing(touched)
            self._embedding.look_again()
        return known

    def _mask_in_portions(self, document_id: int, secrets: KnownSecrets) -> bool:
        """Masks a document in several transactions, so that other writes need not wait for thousands of passages."""
        portion, has_changed = set[str](), False

        def mask(text: str) -> str:
            if (text in portion or len(portion) < _PER_TRANSACTION) and (masked := secrets.masked(text)) != text:
                portion.add(text)
                return masked
            return text

        while redacting.in_document(self._database, document_id, mask):
            if len(portion) < _PER_TRANSACTION:
                return True
            has_changed = True
            portion.clear()
            time.sleep(_BETWEEN_TRANSACTIONS)
        return has_changed


def _masked(secrets: SecretFinder, text: str) -> str:
    if len(text) > MOST_CHARACTERS and secrets.has_any:
        # Only a value that is longer than the margin has to be looked for in the part that is not stored.
        text = SecretFinder(secrets.known, longer_than=MARGIN // 2).masked(without_blocks(plain(text), MEMORY_TAGS))
        text = abridged(text, MOST_CHARACTERS, secrets.spans)
    return secrets.masked(text)


def _changed(turn: Turn, mask: Callable[[str], str], then: Callable[[str], str], *, has_secrets: bool) -> Turn:
    text = then(mask(turn.text))
    if text != turn.text and not any(map(str.isalnum, text.replace(sentences.MARK, ""))):
        text = ""
    if text != turn.text:
        turn = replace(turn, step=mapped(turn.step, lambda part: then(mask(part))))
    if not has_secrets:
        return turn if text == turn.text else replace(turn, text=text)
    beside = ("own_words", "context", "branch", "files", "entities", "metadata", "tags", "step")
    return replace(turn, text=text, **{name: mapped(getattr(turn, name), mask) for name in beside})
