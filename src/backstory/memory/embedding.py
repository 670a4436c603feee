"""Gives every memory its vector: at once for a few, in the background for many or without a model."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.memory.encoding import RECIPE, by_its_terms, encoded
from backstory.models import files
from backstory.models.embedder import Embedder
from backstory.storage import banks, vectors
from backstory.storage.store import Store
from backstory.storage.vectors import Encoded, Pending

log = logging.getLogger(__name__)
BATCH = 32
WORKERS = min(os.cpu_count() or 1, 4)
RETRY_SECONDS = 300
# Time enough to take the model from the hub's cache, so that the first answer has it.
_FIRST_FETCH_SECONDS = 1.5
# Loading holds up all else, so unless it is waited for, it leaves a cold start's briefing this long.
_UNWANTED_SECONDS = 0.5
# An import comes in several calls, and the next one follows within this time.
_HELD_ON_SECONDS = 0.1
_ANOTHER_MODEL = (
    "The database's vectors are another model's, so recall here uses keywords only. Set `embedder` to that model, "
    "or run `backstory reindex --embedder NAME`."
)


class Embedding:
    def __init__(self, home: Home, name: str, store: Store) -> None:
        self._home, self._store, self._database = home, store, store.database
        self._changed = threading.Condition()
        self._working = self._holders = 0
        self._closed, self._held_until = False, 0.0
        self._helpers = ThreadPoolExecutor(WORKERS)
        self._workers = [store.scheduler.add("embedding", self._work) for _ in range(WORKERS)]
        self._is_wanted = threading.Event()
        self._begin(name, takes_over=False)

    def use(self, name: str, *, taking_over: bool = False) -> None:
        """Switches to this model. `taking_over` replaces another model's vectors even in a shared database."""
        if name != self.name or taking_over:
            self._begin(name, takes_over=taking_over)
            self.await_the_model()

    def _begin(self, name: str, *, takes_over: bool) -> None:
        with self._changed:
            self.name, self.identity = name, ""
            self._takes_over = takes_over or self._store.replaces_vectors
            self.embedder: Embedder | None = None
            self.problem: str | None = None
            self._backlog: list[int] = []  # Taken from the end: the latest prose matters most.
            self._listed_to, self._unlisted = 0, True
            self._loading = self._was_awaited = False
            self.retry()

    def await_the_model(self) -> None:
        """Waits for a model that has only to be read from the disk, and a moment for one that must be fetched."""
        if self._loading and not self._was_awaited:
            self.wait_for_model(None if files.installed(self._home, self.name) else _FIRST_FETCH_SECONDS)
            self._was_awaited = True

    def current(self) -> Embedder | None:
        """Returns the embedder, or None if it is not loaded or another process has changed the model."""
        if (
            self.embedder
            and not self._store.replaces_vectors
            and self._database.state(vectors.MADE_WITH) != self.identity
        ):
            self.embedder, self.problem = None, _ANOTHER_MODEL
        return self.embedder

    def wait_for_model(self, seconds: float | None) -> None:
        self._is_wanted.set()
        with self._changed:
            self._changed.wait_for(lambda: not self._loading, seconds)

    def close(self) -> None:
        with self._changed:
            self._closed, self.embedder = True, None
            self._changed.wait_for(lambda: not self._working)

    def retry(self) -> None:
        """Try again now what failed: loading the model, or storing vectors."""
        with self._changed:
            if self.embedder is None and not self._loading:
                self._loading = True
                threading.Thread(target=self._load, args=(self.name,), daemon=True).start()
            elif self.embedder is not None and self.problem:
                self.problem, self._listed_to, self._unlisted = None, 0, True
                self._announce()

    def look_again(self) -> None:
        """Has the workers look through all memories again, for those that have lost their vectors."""
        with self._changed:
            self._listed_to, self._unlisted = 0, True
            self._announce()

    def start_over(self) -> None:
        """Checks the vectors of a database that has been replaced, since they may be another model's."""
        with self._changed:
            if self.embedder:
                self._adopt(self.embedder, self.identity)
            self.look_again()

    @contextmanager
    def covering(self, numbers: Sequence[int], most: int) -> Iterator[None]:
        """Embed the last few of these new memories while the block runs, and the rest soon."""
        try:
            embedder, pending = self.embedder, self._pending(numbers[-most:])
            made = self._helpers.map(partial(self._encoded, embedder), pending) if embedder else ()
            yield
            self._save(dict(made), embedder)
        finally:
            with self._changed:
                self._listed_to = min([self._listed_to, *(number - 1 for number in numbers[:1])])
                self._unlisted = True
                self._announce()

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Background work waits for the block, which would take half as long again beside it."""
        with self._changed:
            self._holders += 1
        try:
            yield
        finally:
            with self._changed:
                self._holders, self._held_until = self._holders - 1, time.monotonic() + _HELD_ON_SECONDS
                self._announce()

    def wait(self, seconds: float | None) -> bool:
        """Waits for the background work, and tells whether all is done that can be done for now."""
        if seconds != 0:
            self._is_wanted.set()
        with self._changed:
            return self._changed.wait_for(lambda: not (self._loading or self._working or self._has_work()), seconds)

    def _has_work(self) -> bool:
        able = self.embedder is not None and not self.problem and not self._closed
        return able and (self._unlisted or bool(self._backlog))

    def _load(self, name: str) -> None:
        self._is_wanted.wait(_UNWANTED_SECONDS)
        try:
            if self._closed:
                return
            found = files.fetch(self._home, name)
            identity, embedder = f"{files.identity(name, found)} {RECIPE}", Embedder(found)
            with self._changed:
                if not self._closed and name == self.name:
                    self._adopt(embedder, identity)
        except (BackstoryError, OSError) as error:
            if name == self.name:
                self._fail(error)
        finally:
            with self._changed:
                self._loading = self._loading and name != self.name
                self._announce()

    def _announce(self) -> None:
        self._changed.notify_all()
        for worker in self._workers:
            worker.wake()

    def _adopt(self, embedder: Embedder, identity: str) -> None:
        if (before := self._database.state(vectors.MADE_WITH)) != identity:
            if before and not self._takes_over:
                raise BackstoryError(_ANOTHER_MODEL)
            # Vectors from different models cannot be compared.
            with self._database.writing() as db:
                vectors.clear(db)
                self._database.set_state(vectors.MADE_WITH, identity)
            self._store.indexes.close_all()
        self.embedder, self.problem, self.identity = embedder, None, identity

    def _fail(self, error: Exception) -> None:
        log.warning("No vectors for now: %s", error)
        self.problem, self._retry_at = str(error), time.monotonic() + RETRY_SECONDS

    def _work(self) -> float | None:
        with self._changed:
            if self.problem and time.monotonic() >= self._retry_at:
                self.retry()
            if self._holders or not self._has_work():
                return RETRY_SECONDS if self.problem else None
            if (left := self._held_until - time.monotonic()) > 0:
                return left
            self._working += 1
        try:
            self._embed(self._next_batch())
        except Exception as error:  # noqa: BLE001 - whatever it is, the user is to be told.
            self._fail(error)
        finally:
            with self._changed:
                self._working -= 1
                self._changed.notify_all()
        return 0

    def _next_batch(self) -> list[int]:
        with self._changed:
            if self._unlisted:
                with self._database.reading() as db:
                    found = vectors.lacking_after(db, self._listed_to)
                self._backlog[:0] = [number for number, tells_little in found if tells_little]
                self._backlog += [number for number, tells_little in found if not tells_little]
                self._listed_to, self._unlisted = found[-1][0] if found else self._listed_to, False
            batch, self._backlog[-BATCH:] = self._backlog[-BATCH:], []
            return batch

    def _embed(self, numbers: Sequence[int]) -> None:
        if embedder := self.embedder:
            self._save(dict(self._encoded(embedder, item) for item in self._pending(numbers)), embedder)

    def _pending(self, numbers: Sequence[int]) -> list[Pending]:
        with self._database.reading() as db:
            return vectors.pending(db, numbers) if numbers else []

    def _encoded(self, embedder: Embedder, item: Pending) -> tuple[Pending, Encoded]:
        self._store.right_of_way.give_way()
        encode = by_its_terms if item.tells_little else partial(encoded, embedder)
        return item, encode(item.text, item.entities)

    def _save(self, made: Mapping[Pending, Encoded], by: Embedder | None) -> None:
        by_bank = defaultdict[int, dict[Pending, Encoded]](dict)
        for item, encoding in made.items():
            by_bank[item.bank_id][item] = encoding
        for bank_id, some in by_bank.items():
            with self._database.reading() as db:
                bank = banks.by_id(db, bank_id)
            with self._database.writing(bank.name if bank else None) as db:
                stored = [] if self.current() is not by else vectors.add(db, some)
            self._store.indexes.add_vectors(bank_id, [(item.number, some[item].vector) for item in stored])
