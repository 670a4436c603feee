"""Keeps a conversation's two records from bringing back what stays out of the other.

A stand-in, such as a chat in Cursor's database, has the transcript's turns under other keys, and maybe in other words.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from backstory.capture import formats
from backstory.core.recording import Transcript
from backstory.core.records import USER, Turn
from backstory.hosts.base import Host, Said
from backstory.memory.engine import Engine
from backstory.storage import banks, documents, kept_out, memories, transcripts
from backstory.storage.tombstones import Untitled
from backstory.text.clean import label
from backstory.text.sentences import marks_of

# An earlier release gave this name to every conversation whose file has it.
_MERGED = "transcript"


def was_read_elsewhere(memory: Engine, host: Host, path: Path) -> bool:
    """Tells whether this is a stand-in that would double its conversation's turns, or bring back those kept out."""
    if not (conversation := label(host.stands_in_for(path) or "")):
        return False
    read = memory.read
    merged = (one for one in read(transcripts.of, _MERGED) if Path(one.path).parent.name == conversation)
    paths = {one.path for one in (*read(transcripts.of, conversation), *merged)}
    if any(_was_read(memory, Path(other)) for other in paths - {str(path)}):
        return True
    if _was_read(memory, path) or paths == {str(path)}:
        return False
    # A transcript may be on no record: an export has none, and an earlier release dropped those of deleted files.
    return (
        bool(read(documents.ids_named, [one.id for one in read(banks.every)], conversation))
        or bool(read(kept_out.marked, Untitled, [conversation]))
        or _has_a_forgotten_request(memory, host, path)
    )


def doubtful_keys(memory: Engine, host: Host, transcript: Transcript, paths: Sequence[Path]) -> set[str]:
    """Returns the turns of files not yet read that may be a stand-in's, if some of the stand-in's stay out."""
    main, top = Path(transcript.path), Path(transcript.top)
    if not (stand_in := host.stand_in_of(main)):
        return set()
    if not (unread := [path for path in paths if _awaits_its_first_reading(memory, host, path)]):
        return set()
    theirs = [said.turn for said in _turns(host, stand_in, top)]
    keys = {turn.key for turn in theirs if turn.key}
    buried, record = memory.read(kept_out.turns_among, keys), memory.read(transcripts.transcript, str(stand_in))
    if not (buried or (record and memory.read(kept_out.marked, Untitled, [transcript.conversation]))):
        return set()
    spent = buried | memory.read(memories.stored_keys, keys)
    count = max((place + 1 for place, turn in enumerate(theirs) if turn.key in spent), default=0)
    until = max(
        filter(None, [*(turn.at for turn in theirs[:count]), record.active_at if record else None]), default=None
    )
    new_requests = _requests(theirs[count:]) - _requests(theirs[:count])
    # A subagent that first appears after the transcript has been read is new, unless the stand-in had it.
    old = (path for path in unread if main in unread or _was_read(memory, stand_in.with_name(path.stem)))
    return {key for path in old for key in _until_a_new_request(_turns(host, path, top), until, new_requests)}


def _until_a_new_request(turns: Sequence[Said], until: datetime | None, new_requests: set[str]) -> list[str]:
    keys: list[str] = []
    for said in turns:
        is_later = said.has_own_time and until and said.turn.at and said.turn.at > until
        if is_later or (said.turn.speaker == USER and said.turn.text in new_requests):
            break
        keys += filter(None, [said.turn.key])
    return keys


def _requests(turns: Sequence[Turn]) -> set[str]:
    return {turn.text for turn in turns if turn.speaker == USER}


def _has_a_forgotten_request(memory: Engine, host: Host, path: Path) -> bool:
    """The marks of its sentences are all that an earlier release kept of a conversation that was forgotten whole."""
    if not (forgotten := {mark for mark, _ in memory.read(kept_out.sentences)}):
        return False
    own = [said.turn for said in _turns(host, path, Path("/")) if not said.copied_from]
    return any(marks and marks <= forgotten for marks in map(marks_of, _requests(own)))


def _was_read(memory: Engine, path: Path) -> bool:
    return memory.read(transcripts.cursor, str(path)).has_turns


def _awaits_its_first_reading(memory: Engine, host: Host, path: Path) -> bool:
    """A transcript may be a stub at first, and a reading may have been cut short."""
    cursor = memory.read(transcripts.cursor, str(path))
    with suppress(OSError):
        return not (cursor.has_turns and cursor.modified) and host.lines(path).modified() != cursor.modified
    return False


def _turns(host: Host, path: Path, top: Path) -> list[Said]:
    with suppress(OSError):
        return list(formats.turns_in(host, path, top))
    return []
