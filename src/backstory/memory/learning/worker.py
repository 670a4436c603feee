"""Works through the queue of jobs, and sleeps when it is empty."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from backstory.core.errors import BackstoryError, Conflict, NotFound
from backstory.core.guidance import Job, Profile
from backstory.core.records import JobChange
from backstory.core.settings import LlmSettings
from backstory.memory.learning import context, facts, observations, page_answers, record
from backstory.memory.learning.learner import Learner
from backstory.models.llm.calls import TooLarge, Unavailable
from backstory.storage import jobs, learning
from backstory.storage.store import QUIET

log = logging.getLogger(__name__)
MOST_ATTEMPTS, FIRST_BACKOFF, LONGEST_OUTAGE_WAIT = 4, timedelta(seconds=30), timedelta(minutes=30)
WRITTEN = 0.5  # Tokens written, in the reply and in observations, for each token of a record.


class Worker:
    def __init__(self, learner: Learner) -> None:
        self._learner, self._store, self._meter = learner, learner.store, learner.meter
        self._database, self._clock = learner.store.database, learner.store.clock
        self.problem: str | None = None
        self._outages, self._has_started = 0, False
        self._resume_at = self._clock()  # No model is asked before this.
        self._task = self._store.scheduler.add("jobs", self._round)

    def start(self) -> None:
        with suppress(BackstoryError), self._database.writing() as db:
            jobs.tidy(db, self._clock())
            self._store.take_back_jobs(db)
        self._has_started, self._store.on_job = True, self._task.wake
        self._task.wake()

    def use(self, settings: LlmSettings) -> None:
        """Switches to these settings. What failed under other ones is tried again at once."""
        if settings != self._meter.settings:
            self._meter.settings = settings
            if self._has_started:
                self.try_again()

    def try_again(self) -> None:
        self.problem, self._outages, self._resume_at = None, 0, self._clock()
        self._database.write(jobs.hasten, self._clock(), after_errors=True)
        self._store.on_job()

    def check_model(self) -> str:
        facts.try_out(self._meter)
        self.try_again()
        if failed := self.listed(1, status="failed"):
            raise BackstoryError(f"It answers, but a job failed: {failed[0].error} Run `backstory jobs retry`.")
        return f"{self._meter.settings.provider} answers"

    def hasten(self, subject: str | None = None) -> None:
        self._database.write(jobs.hasten, self._clock(), subject=subject)
        self._store.on_job()

    def finish(self) -> None:
        """Do all that waits for quiet, and what that gives rise to. A back-off is not waited for."""
        with self._task.running:
            for kinds in (["extract"], ["consolidate"], ["page"]):
                self.hasten()
                while self._work_once(kinds):
                    pass

    def estimate(self, banks: Sequence[str]) -> tuple[int, int]:
        """Returns how many passages the model has not been given, and about how many tokens reading them takes."""
        with self._database.reading() as db:
            held = learning.held_back(db, [bank.id for bank in self._store.banks(banks)])
        return sum(row[2] for row in held), sum(
            self._tokens_for(characters, of_an_agent) for *_, characters, of_an_agent in held
        )

    def tokens_a_day(self) -> int:
        """Estimates the tokens that a model would have read and written per working day in the last 30 days."""
        with self._database.reading() as db:
            found = learning.said_since(db, self._clock() - timedelta(days=30))
        days = len({at.date() for at, _ in found})
        return sum(self._tokens_for(characters, True) for _, characters in found) // max(days, 1)

    def _tokens_for(self, characters: int, of_an_agent: bool) -> int:
        fixed = facts.overhead(self._meter, Profile(), for_exchanges=of_an_agent)
        sent = (
            max(record.SHARE_SENT * characters / 4, fixed + record.ALWAYS_SENT)
            if of_an_agent
            else characters / 3 + fixed
        )
        return int(sent * (1 + context.KNOWN_SHARE) * (1 + WRITTEN))

    def learn_history(self, banks: Sequence[str]) -> None:
        bank_ids = [bank.id for bank in self._store.banks(banks)]
        with self._database.writing() as db:
            for bank_id, document, *_ in learning.held_back(db, bank_ids):
                self._store.expect_job(db, bank_id, "extract", document, at_once=True)
            learning.release(db, bank_ids)

    def listed(self, limit: int = 100, offset: int = 0, **equal: str | None) -> list[Job]:
        return self._database.read(jobs.listed, limit, offset, **equal)

    def counts(self, **equal: str | None) -> dict[str, int]:
        return self._database.read(jobs.counts, **equal)

    def change(self, job_id: str, how: JobChange) -> None:
        if how == "retry":
            self._move(job_id, ("failed", "cancelled"), status="pending", attempts=0, error=None, due_at=self._clock())
            self.try_again()
        elif how == "cancel":
            self._move(job_id, ("pending",), status="cancelled")
        else:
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
        if not self._meter.has_model:
            return ["page"]
        return list(QUIET) if self._clock() >= self._resume_at else []

    def _round(self) -> float:
        with self._database.reading() as db:
            due = jobs.next_due(db, self._possible()) if self._possible() else self._resume_at
        if due and due <= self._clock() and self._work_once(list(QUIET)):
            return 0
        seconds = max((due - self._clock()).total_seconds(), 0.2) if due else math.inf
        return min(seconds, self._store.look_for_jobs_seconds)

    def _work_once(self, kinds: Sequence[str]) -> bool:
        """Does one job that is due, and tells whether there was one."""
        lease = timedelta(seconds=3 * self._meter.settings.patience + 60)
        with self._database.writing() as db:
            job = jobs.claim(db, [kind for kind in kinds if kind in self._possible()], self._clock(), lease)
        if job is None or self._task.is_closed:
            return False
        outcome = self._attempt(job)
        self._database.write(jobs.update, job.id, self._clock(), "processing", **outcome)
        return True

    def _attempt(self, job: Job) -> dict[str, object]:
        step = {"extract": facts.extract, "consolidate": observations.consolidate}.get(job.kind, page_answers.write)
        room = 0
        try:
            room = self._meter.room() if self._meter.has_model else 0
            more = any(step(self._learner, bank.id, job) for bank in self._store.banks(job.bank))
        except Unavailable as error:
            self.problem, self._resume_at = str(error), self._after_outage(error.retry_after)
            return {"status": "pending", "error": str(error), "due_at": self._resume_at}
        except Exception as error:
            if isinstance(error, TooLarge) and self._meter.room() < room:
                return {"status": "pending", "due_at": self._clock()}  # Now it is known what fits.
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
