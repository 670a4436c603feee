"""Corrects turns that are stored as the user's words, though a client, a wrapper or another agent wrote them."""

from collections.abc import Sequence

from sqlalchemy import Connection

from backstory.core.records import JUDGED, SUBAGENT, Memory
from backstory.memory.drafts import text_columns
from backstory.storage import banks, erasing, exchanges, memories, passages, state
from backstory.storage.history import upkeep
from backstory.storage.store import Store
from backstory.text import speakers
from backstory.text.sentences import has_words

_DONE = "speakers_corrected"  # A key of the state.
_SIGNS = (speakers.FROM_A_TEAMMATE, speakers.BY_THE_CLIENT, speakers.SKILL_ENDS.strip())


class Misheard:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self._sweep = store.scheduler.add("speakers", self._correct_what_is_stored)

    def apply_current_rules(self) -> None:
        if not self._database.state(_DONE):
            self._sweep.wake()

    def finish(self) -> None:
        with self._sweep.running:
            self._correct_what_is_stored()

    def shorten(self, conversation: str, key: str, command: str) -> None:
        """Puts a command in the place of its stored expansion. Arguments that are no longer there stay out."""
        with self._database.reading() as db:
            turn = passages.of_turn(db, conversation, key)
        name, _, arguments = command.partition(" ")
        if turn and not (text := _joined(turn)).startswith(name):
            self._database.write(_replace, turn, command if arguments in text else name)
            self._store.indexes.renew_open()

    def _correct_what_is_stored(self) -> None:
        if self._database.state(_DONE):
            return
        with self._database.reading() as db:
            suspects = passages.user_turns_with(db, [*_SIGNS, *(f"<{tag}" for tag in speakers.WRAPPERS)])
        for conversation, key in suspects:
            self._store.right_of_way.give_way()
            if self._sweep.is_closed:
                return
            with self._database.writing() as db:
                text = _joined(turn := passages.of_turn(db, conversation, key))
                if (own := speakers.users_part(text)) != text:
                    _replace(db, turn, own)
        self._database.write(state.put, _DONE, "yes")
        self._store.indexes.renew_open()


def _joined(turn: Sequence[Memory]) -> str:
    return "".join(one.gap + one.text for one in turn).strip()


def _replace(db: Connection, turn: Sequence[Memory], own: str) -> None:
    """Leaves of a turn only the user's words. A turn that the user has edited is theirs, and stays as it is."""
    if any(one.edited_at for one in turn):
        return
    first, numbers = turn[0], [one.number for one in turn]
    banks.outdate_index(db, banks.named(db, [first.bank])[0].id)
    upkeep.outdate(db, memories.with_numbers(numbers))
    if not own:
        exchanges.join_to_the_one_before(db, first.number)
        upkeep.outdate(db, memories.with_numbers(numbers))
    if first.text.startswith(speakers.FROM_A_TEAMMATE):
        memories.update(db, numbers, speaker=SUBAGENT, type="experience", lesson=None)
        return
    # Passages that are all the user's keep their ids, and what is left of the others goes into the first.
    kept = [one for one in turn[1:] if one.text in own and own.endswith(_joined(turn[turn.index(one) :]))]
    rest = own.removesuffix(_joined(kept)).strip() or (kept.pop(0).text if kept else "")
    erasing.drop(db, memories.with_numbers([one.number for one in turn[bool(rest) :] if one not in kept]))
    if rest:
        # It teaches no more than it did, since some of it may have been pasted, or dismissed.
        taught = (line for one in turn if one not in kept for line in (one.lesson or "").splitlines())
        judged = " ".join(one.metadata.get(JUDGED, "") for one in turn).strip()
        erasing.rewrite(
            db,
            [first.number],
            **text_columns(rest, first.said_at),
            lesson="\n".join(one for one in taught if has_words(rest, one)) or None,
            metadata=first.metadata | ({JUDGED: judged} if judged else {}),
            typed=None if all(one.typed is None for one in turn) else "",
            form=None,
        )
