"""The one folder for data and settings."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from backstory import hook
from backstory.core.errors import BackstoryError, Occupied

_PROBE_BYTES = 32_768  # What SQLite needs to open a database.


@dataclass(frozen=True, slots=True)
class Home:
    root: Path

    @classmethod
    def find(cls, folder: str | os.PathLike[str] | None = None) -> Self:
        if not (chosen := folder or os.environ.get("BACKSTORY_HOME")):
            import platformdirs

            chosen = platformdirs.user_data_dir("backstory", False)
        return cls(Path(chosen).expanduser().absolute())

    @property
    def settings(self) -> Path:
        return self.root / "config.toml"

    @property
    def database(self) -> Path:
        return self.root / "memory.db"

    @property
    def backups(self) -> Path:
        return self.root / "backups"

    @property
    def kept_out(self) -> Path:
        """This file is the second copy of the record of what must stay out."""
        return self.root / "kept-out.jsonl"

    @property
    def enrolled(self) -> Path:
        """This file lists the known projects and transcripts, for a database that has lost them."""
        return self.root / "enrolled.jsonl"

    @property
    def links(self) -> Path:
        """This file is the second copy of which banks are shared, and how."""
        return self.root / "shared.json"

    @property
    def sent(self) -> Path:
        """This file is the second copy of the ledger of what servers were sent."""
        return self.root / "sent.jsonl"

    @property
    def blackouts(self) -> Path:
        """This records how far each transcript and note had got when a pause or an exclusion began."""
        return self.root / "blackouts"

    @property
    def marks_key(self) -> Path:
        return self.root / "marks.key"

    @property
    def indexes(self) -> Path:
        return self.root / "index"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def log(self) -> Path:
        return self.root / "daemon.log"

    @property
    def run(self) -> Path:
        return self.root / hook.RUN

    @property
    def lock(self) -> Path:
        return self.run / "owner.lock"

    @property
    def endpoint(self) -> Path:
        return self.run / hook.ENDPOINT

    @property
    def environment(self) -> Path:
        return self.run / hook.ENVIRONMENT

    @property
    def notes(self) -> Path:
        """This folder holds the events that found no daemon."""
        return self.run / hook.NOTES

    @property
    def denying(self) -> Path:
        """This file exists while some rule may deny a tool call, which makes a cold daemon worth waiting for."""
        return self.root / hook.DENYING

    @property
    def login(self) -> Path:
        """This file holds the variables by which the user's own client logs in, if that client is the model."""
        return self.root / "login.json"

    def login_variables(self) -> dict[str, str]:
        return dict(json.loads(self.login.read_bytes())) if self.login.exists() else {}

    @property
    def wired(self) -> Path:
        """This file lists each host that `setup` wired, with the variable that said where its settings were."""
        return self.root / "wired.json"

    @property
    def watched(self) -> Path:
        """This file lists the hosts whose transcripts are read although no hook names them."""
        return self.root / "watched.json"

    @property
    def granted(self) -> Path:
        """This file lists the folders that `setup` let an agent open."""
        return self.root / "granted.json"

    @property
    def token(self) -> Path:
        """This file holds the token that `serve` made at its first start."""
        return self.root / "token"

    @property
    def serving(self) -> Path:
        """This file is a copy of the endpoint, if that is a server's and not a daemon's."""
        return self.run / "serving"

    def prepare(self) -> None:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            if (mode := self.root.stat().st_mode) & 0o077:
                self.root.chmod(mode & 0o700)
            self.run.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise BackstoryError(
                f"Cannot use {self.root} for data: {error.strerror}. Set BACKSTORY_HOME to a folder you own."
            ) from error

    def write_problem(self, *, after_a_failure: bool = False) -> str | None:
        """Tries a write, as a quota shows no other way, and returns any problem. After a failure, low space is one."""
        import tempfile

        try:
            for folder in filter(Path.exists, (self.root, self.run)):
                with tempfile.TemporaryFile(dir=folder) as file:
                    file.write(bytes(_PROBE_BYTES))
            if self.database.exists() and not os.access(self.database, os.W_OK):
                raise PermissionError(errno.EACCES, f"{self.database.name} is read-only")
        except OSError as error:
            return self.cannot_write(str(error.strerror))
        return self.cannot_write(lack) if after_a_failure and (lack := hook.shortage(str(self.root))) else None

    def cannot_write(self, cause: str) -> str:
        return (
            f"Cannot write in {self.root} ({cause}). Conversations wait in their transcripts, so "
            "nothing is lost. Check that its disk has room and that you may write there."
        )

    @contextmanager
    def owned(self, patience: float = 0) -> Iterator[None]:
        """Locks the folder, which one process owns at a time. The system takes the lock back if that one dies."""
        import filelock

        self.prepare()
        lock = filelock.FileLock(self.lock, mode=0o600, thread_local=False, poll_interval=0.01)
        try:
            lock.acquire(patience)
        except filelock.Timeout:
            raise Occupied(
                f"Another process is using {self.root}. If it is the daemon, use `backstory.connect()` "
                "or run `backstory stop`."
            ) from None
        try:
            self.endpoint.unlink(missing_ok=True)
            yield
        finally:
            lock.release()


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path`. A new one is private, an old one keeps its mode, and a link stays a link."""
    import shutil
    import tempfile

    target = path.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)
