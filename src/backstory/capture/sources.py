"""Keeps banks in step with commit messages and notes."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from backstory.capture import git, markdown, rewrites
from backstory.capture.blackouts import line_key
from backstory.capture.commit_screen import CommitScreen, key_of
from backstory.core.errors import BackstoryError
from backstory.core.records import NOTES, Turn
from backstory.memory.drafts import MOST_FILES, Draft, drafted
from backstory.memory.engine import Engine
from backstory.storage import documents, kept_out, state
from backstory.text import sentences
from backstory.text.clean import clean, clip, plain
from backstory.text.known_secrets import SecretFinder, masked
from backstory.text.passages import PASSAGE_CHARACTERS, passages
from backstory.text.redact import MARK, secrets_in

PER_TRANSACTION = 100
LONGEST_MESSAGE, FILES_NAMED, LONGEST_HEADING = 3000, 8, 120
NOTE = "note:"
_Made = TypeVar("_Made")


class Sources:
    def __init__(self, memory: Engine) -> None:
        self._memory = memory
        self._lock = threading.Lock()
        # What was stored of a history that git cannot read to its end, which is tried again at every event.
        self._beyond_the_cursor: set[tuple[str, str]] = set()
        self.skipped: dict[Path, list[str]] = {}  # By folder: the notes that could not be read, and why.

    def read_commits(self, top: Path, bank: str, screen: CommitScreen) -> None:
        cursor = f"commits:{plain(str(top))}"
        with self._lock:
            head, last = git.head(top), self._memory.read(state.get, cursor)
            if head is None or head == last:
                return
            log = git.commits(top, head, last)
            commits = log.commits
            gone = git.replaced(top, last, head, commits) if last else []
            with self._memory.together():
                for replaced in gone:
                    self._memory.intake.drop_turn(bank, key_of(replaced))
            self._store_commits(bank, log, git.branch(top) if last else None, screen)
            for commit in commits[-PER_TRANSACTION:] if self._memory.meter.has_model else ():
                self._store_rewrites(top, bank, commit, screen)
            if log.is_whole:
                with self._memory.together():
                    self._memory.write(state.put, cursor, head)
                    if len(commits) == git.MOST_COMMITS:
                        self._memory.write(state.put, _older(top), f"{head} {len(commits)}")
                    elif not last:
                        self._memory.write(state.put, _older(top), head)
        if commits or gone:
            self._memory.intake.refresh(bank)

    def read_older_commits(self, top: Path, bank: str, screen: CommitScreen) -> bool:
        """Stores the next portion of a long history, and returns whether there is more."""
        with self._lock:
            head, _, done = (self._memory.read(state.get, _older(top)) or f"{git.head(top) or ''} 0").partition(" ")
            if not (head and done):
                return False
            log = git.commits(top, head, None, skip=int(done))
            self._store_commits(bank, log, None, screen)
            has_more = log.is_whole and len(log.commits) == git.MOST_COMMITS
            if log.is_whole:
                self._memory.write(
                    state.put, _older(top), f"{head} {int(done) + len(log.commits)}" if has_more else head
                )
        if log.commits:
            self._memory.intake.refresh(bank)
        return has_more

    def read_notes(self, folder: Path, bank: str, is_wanted: Callable[[Path], bool], *, by_an_agent: bool) -> None:
        """Mirrors a folder of notes into a bank."""
        start = note_prefix(folder)
        with self._lock:
            known = self._memory.read(documents.stamps, bank, start)
            found = {start + _digest(str(path)): (path, stamp) for path, stamp in markdown.listed(folder)}
            # A disk that is not mounted is no reason to drop its notes.
            gone = known.keys() - found.keys() if folder.is_dir() else set()
            due = [name for name, (_, stamp) in found.items() if known.get(name) != stamp]
            due = [name for name in due if is_wanted(found[name][0])]
            skipped, changed = list[str](), bool(gone)
            for at in range(0, len(due), PER_TRANSACTION):
                paths = {name: found[name][0] for name in due[at : at + PER_TRANSACTION]}
                with self._storing(bank, partial(self._notes, paths, by_an_agent)) as (made, unread):
                    skipped += unread.values()
                    made |= {name: [] for name in unread if name in known}  # What it said before may be untrue now.
                    for name, drafts in made.items():
                        changed |= self._memory.intake.mirror(bank, name, drafts) is not None or name in known
                        self._memory.write(documents.set_stamp, bank, name, found[name][1])
            with self._memory.together():
                for name in gone:
                    self._memory.intake.mirror(bank, name, [])
            self.skipped[folder] = skipped
        if changed:
            self._memory.intake.refresh(bank)

    def forget_notes(self, folder: Path) -> int:
        """Erases a folder's notes. They come back if the folder is added again."""
        with self._lock:
            self.skipped.pop(folder, None)
            return self._memory.forgetting.erase_source(NOTES, note_prefix(folder))

    def count_notes(self, folder: Path) -> int:
        return len(self._memory.read(documents.stamps, NOTES, note_prefix(folder)))

    def _notes(
        self, paths: dict[str, Path], by_an_agent: bool, secrets: SecretFinder
    ) -> tuple[dict[str, list[Draft]], dict[str, str]]:
        """Returns the drafts of each note, and for those that cannot be read, the reason."""
        made, unread = {}, {}
        for name, path in paths.items():
            self._memory.right_of_way.give_way()
            try:
                made[name] = self._drafts(path, secrets, by_an_agent=by_an_agent)
            except BackstoryError as error:
                unread[name] = str(error)
        return made, unread

    def _drafts(self, path: Path, secrets: SecretFinder, *, by_an_agent: bool) -> list[Draft]:
        whole = markdown.text_of(path)
        kept = self._without_what_stays_out(path, whole) if by_an_agent else whole
        if kept != whole and not any(map(str.isalnum, kept.replace(sentences.MARK, ""))):
            return []
        note, at = markdown.parsed(secrets.masked(path.stem), secrets.masked(kept)), self._modified(path)
        turns = []
        # Redacted as a whole, since a private part may span sections.
        joined = clean("\ue000".join(f"{headings}\ue001{text}" for headings, text in note.sections))
        joined = masked(joined, secrets_in(kept)) if MARK in joined else joined
        for section in joined.split("\ue000"):
            headings, _, body = section.rpartition("\ue001")
            title = " › ".join(dict.fromkeys(filter(None, [note.names[0], *headings.split(" › ")])))
            if len(title) > LONGEST_HEADING:  # The innermost heading may be all that says what this is about.
                title, body = title[:LONGEST_HEADING], f"{title.rpartition(' › ')[2]}\n{body}"
            turns += [
                Turn(
                    speaker="note",
                    text=f"{title}: {passage}",
                    kind="section",
                    at=at,
                    key=f"{_digest(passage)}/" + _digest(f"{path}\n{title}\n{passage}\n{note.tags}\n{note.names}"),
                    tags=note.tags,
                    entities=(*note.names, *markdown.links(passage)),
                    metadata={"path": secrets.masked(str(path))},
                    context=secrets.masked(path.name),
                )
                for passage in passages(body, PASSAGE_CHARACTERS - len(title) - 2)
            ]
        return [drafted(turn, self._memory.clock()) for turn in turns]

    def _store_rewrites(self, top: Path, bank: str, commit: git.Commit, screen: CommitScreen) -> None:
        # The drafts are used up in any case, or the next commit would be compared with them.
        if not ((taken := rewrites.drafts_for(self._memory, top, commit)) and (screened := screen.screened(commit))):
            return
        drafts = {file: text for file, text in taken.items() if file in (screened.files or ())}

        def draft(secrets: SecretFinder) -> list[Draft]:
            turns = (rewrites.turn_about(top, commit, file, secrets.masked(drafts[file]), secrets) for file in drafts)
            return [drafted(turn, self._memory.clock()) for turn in turns if turn]

        with self._storing(bank, draft) as made:
            self._memory.intake.append(bank, f"rewrite:{commit.hash}", made)

    def _store_commits(self, bank: str, log: git.Log, branch: str | None, screen: CommitScreen) -> None:
        def draft(some: Sequence[git.Commit], secrets: SecretFinder) -> list[Draft]:
            return [drafted(_turn_of(commit, branch, secrets), self._memory.clock()) for commit in some]

        new = (one for one in log.commits if (bank, one.hash) not in self._beyond_the_cursor)
        worth_keeping = [commit for commit in new if commit.files != () and commit.message]
        for at in range(0, len(worth_keeping), PER_TRANSACTION):
            self._memory.right_of_way.give_way()
            portion = worth_keeping[at : at + PER_TRANSACTION]
            some = list(filter(None, map(screen.screened, portion)))
            with self._storing(bank, partial(draft, some)) as drafts:
                self._memory.write(kept_out.bury_turns, screen.withheld(self._memory, [bank], portion))
                for commit, made in zip(some, drafts, strict=True):
                    self._memory.intake.append(bank, f"git:{commit.hash}", [made])
        if not log.is_whole:
            self._beyond_the_cursor.update((bank, one.hash) for one in worth_keeping)

    @contextmanager
    def _storing(self, bank: str, draft: Callable[[SecretFinder], _Made]) -> Iterator[_Made]:
        """Drafts, and then opens a transaction. It drafts again if a conversation has named a secret in between."""
        secrets_of = partial(self._memory.screening.secrets_of_bank, bank)
        made = draft(secrets := secrets_of())
        with self._memory.together():
            yield made if (latest := secrets_of()) is secrets else draft(latest)

    def _modified(self, path: Path) -> datetime:
        with suppress(OSError):
            return datetime.fromtimestamp(path.stat().st_mtime, UTC)
        return self._memory.clock()

    def _without_what_stays_out(self, path: Path, text: str) -> str:
        """Strips an agent's note of forgotten sentences, and of the lines written while recording was off."""
        withheld = self._memory.read(kept_out.lines_among, {line_key(path, line) for line in text.split("\n")})
        kept = "\n".join(line for line in text.split("\n") if line_key(path, line) not in withheld)
        return self._memory.screening.forgotten().without(kept, self._modified(path))


def note_prefix(folder: Path) -> str:
    """Returns the prefix that the names of this folder's documents share."""
    return f"{NOTE}{_digest(str(folder))[:8]}:"


def _older(top: Path) -> str:
    """The bookmark of a commit and how many were read back from it. With no number, all were.

    Earlier releases passed over commits that git failed to list. Their bookmark had another name, so the
    history is read once more.
    """
    return f"commits-read-back:{plain(str(top))}"


def _turn_of(commit: git.Commit, branch: str | None, secrets: SecretFinder) -> Turn:
    count, files = len(commit.files or ()), tuple(map(secrets.masked, (commit.files or ())[:MOST_FILES]))
    more = f" and {count - FILES_NAMED} more" if count > FILES_NAMED else ""
    listed = f"\nFiles: {', '.join(files[:FILES_NAMED])}{more}" if files else ""
    return Turn(
        speaker="git",
        text=clip(secrets.cleaned(commit.message), LONGEST_MESSAGE) + listed,
        kind="commit",
        at=commit.at,
        key=key_of(commit),
        files=files,
        branch=branch and secrets.masked(branch),
        author=commit.author,
        commit=commit.hash,
    )


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()
