"""Works through the queue of jobs, and sleeps when it is empty."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from backstory import system
from backstory.engine.learning import facts, observations
from backstory.errors import BackstoryError, Conflict, NotFound
from backstory.models.llm import Unavailable
from backstory.records import Job
from backstory.settings import LlmSettings
from backstory.store import jobs, learning, pages
from backstory.text.passages import count_tokens

if TYPE_CHECKING:
    from backstory.engine.engine import Engine

log = logging.getLogger(__name__)
# How long things must be quiet before each kind of job is due.
QUIET = {"extract": timedelta(minutes=5), "consolidate": timedelta(minutes=1), "page": timedelta(minutes=10)}
MOST_ATTEMPTS, FIRST_BACKOFF, LONGEST_OUTAGE_WAIT = 4, timedelta(seconds=30), timedelta(minutes=30)
# Other replicas add jobs without a word.
POLL_SECONDS = 2


class Worker:
    def __init__(self, engine: "Engine") -> None:
        self._engine, self._database, self._clock = engine, engine.database, engine.clock
        self.problem: str | None = None
        self._outages = 0
        self._resume_at = self._clock()  # No model is asked before this.
        self._wanted, self._working = threading.Event(), threading.Lock()
        self._closed = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        with suppress(BackstoryError), self._database.writing() as db:
            jobs.tidy(db, self._clock())
            if not self._database.is_shared:
                jobs.release_all(db, self._clock())
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._wanted.set()
        if self._thread.is_alive():
            self._thread.join(1)

    def use(self, settings: LlmSettings) -> None:
        """What failed under other settings is tried again at once."""
        if settings != self._engine.meter.settings:
            self._engine.meter.settings = settings
            if self._thread.is_alive():
                self.try_again()

    def try_again(self) -> None:
        self.problem, self._outages, self._resume_at = None, 0, self._clock()
        with self._database.writing() as db:
            jobs.hasten(db, self._clock(), after_errors=True)
        self._wanted.set()

    def expect(self, db: Connection, bank_id: int, kind: str, subject: str = "", *, at_once: bool = False) -> str:
        self._database.after_commit(self._wanted.set)
        return jobs.expect(db, bank_id, kind, subject, self._clock(), timedelta() if at_once else QUIET[kind])

    def note_change(self, db: Connection, bank_id: int) -> None:
        """The bank's pages may have other evidence now."""
        for page in pages.pages_of(db, bank_id):
            if page.kind != "folder":
                self.expect(db, bank_id, "page", page.id)

    def hasten(self, subject: str | None = None) -> None:
        with self._database.writing() as db:
            jobs.hasten(db, self._clock(), subject=subject)
        self._wanted.set()

    def is_busy(self) -> bool:
        return self._working.locked()

    def finish(self) -> None:
        """Do all that waits for quiet, and what that gives rise to. A back-off is not waited for."""
        with self._working:
            for kinds in (["extract"], ["consolidate"], ["page"]):
                self.hasten()
                while self._work_once(kinds):
                    pass

    def estimate(self, banks: Sequence[str]) -> tuple[int, int]:
        """The passages that the model has not been given, and about how many tokens reading them takes."""
        with self._database.reading() as db:
            held = learning.held_back(db, [bank.id for bank in self._engine.existing(banks)])
        overhead = 3 * count_tokens(facts.INSTRUCTIONS + facts.MISSION)
        return sum(row[2] for row in held), sum(characters // 2 + overhead for *_, characters in held)

    def learn_history(self, banks: Sequence[str]) -> None:
        bank_ids = [bank.id for bank in self._engine.existing(banks)]
        with self._database.writing() as db:
            for bank_id, document, *_ in learning.held_back(db, bank_ids):
                self.expect(db, bank_id, "extract", document, at_once=True)
            learning.release(db, bank_ids)

    def listed(self, limit: int = 100, offset: int = 0, **equal: str | None) -> list[Job]:
        with self._database.reading() as db:
            return jobs.listed(db, limit, offset, **equal)

    def counts(self, **equal: str | None) -> dict[str, int]:
        with self._database.reading() as db:
            return jobs.counts(db, **equal)

    def retry(self, job_id: str) -> None:
        self._move(job_id, ("failed", "cancelled"), status="pending", attempts=0, error=None, due_at=self._clock())
        self.try_again()

    def cancel(self, job_id: str) -> None:
        self._move(job_id, ("pending",), status="cancelled")

    def delete(self, job_id: str) -> None:
        with self._database.writing() as db:
            self._move(job_id, ("completed", "failed", "cancelled"))
            jobs.delete(db, job_id)

    def _move(self, job_id: str, only_if: Sequence[str], **values: object) -> None:
        with self._database.writing() as db:
            if not jobs.listed(db, 1, id=job_id):
                raise NotFound(f"There is no job {job_id!r}. `backstory jobs` lists them.")
            if not jobs.update(db, job_id, self._clock(), *only_if, **values):
                raise Conflict(f"That can only be done to a job that is {' or '.join(only_if)}.")

    def _possible(self) -> list[str]:
        if not self._engine.meter.has_model:
            return ["page"]
        return list(QUIET) if self._clock() >= self._resume_at else []

    def _run(self) -> None:
        system.run_this_thread_in_background()
        while not self._closed:
            self._wanted.clear()
            try:
                with self._database.reading() as db:
                    due = jobs.next_due(db, self._possible()) if self._possible() else self._resume_at
                if due and due <= self._clock():
                    with self._working:
                        if self._work_once(list(QUIET)):
                            continue
                seconds = max((due - self._clock()).total_seconds(), 0.2) if due else 3600
            except BackstoryError as error:
                log.warning("%s", error)
                seconds = 30
            self._wanted.wait(min(seconds, POLL_SECONDS if self._database.is_shared else 3600))

    def _work_once(self, kinds: Sequence[str]) -> bool:
        """Whether there was a job."""
        lease = timedelta(seconds=3 * self._engine.meter.settings.timeout_seconds + 60)
        with self._database.writing() as db:
            job = jobs.claim(db, [kind for kind in kinds if kind in self._possible()], self._clock(), lease)
        if job is None or self._closed:
            return False
        outcome = self._attempt(job)
        with self._database.writing() as db:
            jobs.update(db, job.id, self._clock(), "processing", **outcome)
        return True

    def _attempt(self, job: Job) -> dict[str, object]:
        engine = self._engine
        steps = {"extract": partial(facts.extract, engine), "consolidate": partial(observations.consolidate, engine)}
        try:
            more = any(steps.get(job.kind, engine.pages.write)(bank.id, job) for bank in engine.existing(job.bank))
        except Unavailable as error:
            self.problem, self._resume_at = str(error), self._after_outage(error.retry_after)
            return {"status": "pending", "error": str(error), "due_at": self._resume_at}
        except Exception as error:
            known = isinstance(error, BackstoryError)
            log.warning("A job failed: %s", error, exc_info=not known)
            reason = str(error) if known else f"{type(error).__name__}; the log has the details."
            status = "failed" if job.attempts + 1 >= MOST_ATTEMPTS else "pending"
            if status == "failed":
                self.problem = f"A background job keeps failing ({reason}). `backstory jobs` shows it."
            due_at = self._clock() + FIRST_BACKOFF * 4**job.attempts
            return {"status": status, "attempts": job.attempts + 1, "error": reason, "due_at": due_at}
        self.problem, self._outages = None, 0
        return {"status": "pending" if more else "completed", "error": None, "due_at": self._clock()}

    def _after_outage(self, retry_after: float | None) -> datetime:
        self._outages += 1
        usual = min(FIRST_BACKOFF * 2 ** min(self._outages - 1, 10), LONGEST_OUTAGE_WAIT)
        return self._clock() + (usual if retry_after is None else timedelta(seconds=min(max(retry_after, 1), 90_000)))
