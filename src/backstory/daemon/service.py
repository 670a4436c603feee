"""What the daemon does with a request."""

import json
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from backstory import hook, settings
from backstory.companion.companion import Companion
from backstory.companion.follower import EVERY_TRANSCRIPT
from backstory.companion.tool_calls import Advice
from backstory.daemon import stand_in
from backstory.daemon.notices import Notices
from backstory.engine.engine import Engine
from backstory.errors import BackstoryError, Damaged, Outage, Unwritable
from backstory.home import Home
from backstory.hosts import HOSTS
from backstory.hosts.base import MALFORMED, Event, Host
from backstory.records import Status
from backstory.store import conversations, kept_out, state
from backstory.store.damage import Damage
from backstory.store.sqlite.backups import time_of
from backstory.store.sqlite.local import LocalDatabase
from backstory.store.sqlite.recovery import REFILL_DUE

log = logging.getLogger(__name__)
# At a cold start, the first prompt waits this long for the turns that piled up.
BACKLOG_SECONDS = 0.8
REFILL_SECONDS = 5
DAMAGE_SHOWN_SECONDS = 7 * 86_400
_ENGINE_PARTS = (
    "intake",
    "rulebook",
    "library",
    "profiles",
    "pages",
    "worker",
    "meter",
    "tokens",
    "archive",
    "forgetting",
)
_SWITCHES = ("BACKSTORY_AUTO_RECALL", "BACKSTORY_AUTO_RETAIN")


class Service:
    """With bad settings or a bad database it stays up, says so, and tries again at each request."""

    def __init__(self, home: Home, *, llm: settings.LlmSettings | None = None, stays: bool = False) -> None:
        """A server passes the model that its variables name, and stays however long it is idle."""
        self._home, self._llm, self._stays = home, llm, stays
        self._opening, self._replaying = threading.Lock(), threading.Lock()
        self._parts: tuple[Engine, Companion] | None = None
        self._notices = Notices(home)
        self.idle_seconds = settings.Settings().idle_seconds

    def start(self) -> None:
        with suppress(BackstoryError):
            self._replay_notes()
            self._open()[1].follower.expect(EVERY_TRANSCRIPT, awaited_for=BACKLOG_SECONDS)

    def close(self) -> None:
        if self._parts:
            self._database(self._parts[0]).close()

    @property
    def engine(self) -> Engine:
        return self._open()[0]

    def tick(self) -> bool:
        """Whether there is work in hand."""
        with suppress(BackstoryError):
            if self._parts:
                self._replay_notes()
                if self.engine.database.state(REFILL_DUE):
                    self._open()[1].follower.expect(EVERY_TRANSCRIPT)
                return (
                    not self._open()[0].embedding.wait(0)
                    or self._open()[1].upkeep.is_busy()
                    or self._open()[0].worker.is_busy()
                    or self._open()[0].redacting.locked()
                )
        return False

    def call(self, target: str, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Only the folder's owner can reach the socket, and they could open the database as well."""
        engine, companion = self._open()
        parts = {
            "companion": companion,
            **{name: getattr(companion, name) for name in ("memories", "upkeep", "outbox")},
        }
        parts |= {name: getattr(engine, name) for name in _ENGINE_PARTS}
        if method.startswith("_") or not hasattr(receiver := parts.get(target, self), method):
            raise BackstoryError(f"The daemon offers no `{method}`.")
        commits = self._database(engine).commits_by_this_thread()
        try:
            return getattr(receiver, method)(*args, **kwargs)
        except Damaged:
            if self._database(engine).commits_by_this_thread() != commits:
                raise  # A second try might do it twice.
        self._open()
        self.read_transcripts()
        return getattr(receiver, method)(*args, **kwargs)

    def restore(self, path: str | None) -> tuple[str, str]:
        """The backup that was put in place, and the file that holds what it replaced."""
        restored, replaced = self._database(self.engine).restore(Path(path) if path else None)
        self.read_transcripts()
        return str(restored), str(replaced)

    def on_hook(self, name: str, payload: bytes, variables: Mapping[str, str], send: Callable[[bytes], bool]) -> None:
        try:
            host = HOSTS[name]
            event = host.event(json.loads(payload), variables)
        except (*MALFORMED, RecursionError) as error:
            log.warning("A hook's input was not understood (%s)", type(error).__name__)
            event = None
        if event is None:
            send(hook.DONE)
            return

        def reply(verdict: bytes, advice: Advice, problems: Sequence[str]) -> bool:
            tell = event.kind == "prompt" and not self._home.is_check(event.folder)
            told = self._problems(problems) if tell else []
            if tell and not told and self._parts and self._parts[0].embedding.embedder:
                self._notices.clear()
            output = host.reply(event, advice.text, self._notices.news(told), advice.denial)
            if (arrived := send(verdict + (json.dumps(output).encode() if output else b""))) and told:
                self._mark_damage_told(told)
            return arrived

        try:
            try:
                self._on_event(host, event, variables, partial(reply, hook.DONE))
            except Damaged:
                self._on_event(host, event, variables, partial(reply, hook.DONE))
        except BackstoryError as error:
            log.warning("%s", error)
            # The hook may have had its answer, and then it keeps no note itself.
            hook.keep_note(str(self._home.root), name, json.loads(payload), dict(variables))
            reply(hook.LATER, Advice(denial=stand_in.denial(self._home, host, event)), [str(error)])

    def status(self) -> Status:
        engine, _ = self._open()
        if engine.database.state(REFILL_DUE):
            self._open()[1].follower.expect(EVERY_TRANSCRIPT, awaited_for=REFILL_SECONDS)
            self._open()[1].follower.settle()
        banks = engine.banks()
        with engine.database.reading() as db:
            paused, (transcripts, bad_lines) = kept_out.is_paused(db), conversations.totals(db)
        return Status(
            pid=os.getpid(),
            paused=paused,
            model=engine.embedding.name,
            model_ready=engine.embedding.embedder is not None,
            banks=len(banks),
            memories=sum(bank.memories for bank in banks),
            without_vector=sum(bank.without_vector for bank in banks),
            transcripts=transcripts,
            bad_lines=bad_lines,
            llm=engine.meter.settings.provider,
            jobs=engine.worker.counts(),
            problems=tuple(self._problems()),
            backed_up_at=next((time_of(one).isoformat() for one in self._database(engine).backups.automatic()), None),
        )

    def check_llm(self) -> str:
        """One real, tiny call."""
        engine, _ = self._open()
        schema = {
            "type": "object",
            "properties": {"ok": {"type": "boolean"}},
            "required": ["ok"],
            "additionalProperties": False,
        }
        engine.meter.ask(schema, "", "doctor", "Reply that you are ok.", "Are you ok?", 20).parsed()
        engine.worker.try_again()
        if failed := engine.worker.listed(1, status="failed"):
            raise BackstoryError(f"It answers, but a job failed: {failed[0].error} Run `backstory jobs retry`.")
        return f"{engine.meter.settings.provider} answers"

    def verify_database(self) -> None:
        if problem := self._home.write_problem():
            raise Unwritable(problem)
        self._database(self.engine).verify()

    def recent_damage(self) -> tuple[str, bool] | None:
        """What happened, and whether it is grave news."""
        if self._database(self.engine).state(REFILL_DUE):
            self.read_transcripts()
        damage = self._damage()
        return (str(damage), damage.is_grave and not damage.is_told) if damage else None

    def back_up_if_due(self) -> None:
        with self.engine.redacting, suppress(BackstoryError):  # `status` names the problem.
            if self.engine.banks():
                self._database(self.engine).back_up_if_due()

    def retry_model(self) -> None:
        embedding = self._open()[0].embedding
        embedding.retry()
        embedding.wait_for_model(60)

    def catch_up(self, folder: str | None = None) -> None:
        """Store every turn that is waiting, and try again whatever failed."""
        self._open()[0].embedding.retry()
        self.read_transcripts()
        self._open()[1].upkeep.catch_up(Path(folder) if folder else None)

    def read_transcripts(self) -> None:
        _, companion = self._open()
        self._replay_notes()
        companion.catch_up()
        companion.follower.problems = {}

    def wait_for_vectors(self, seconds: float) -> bool:
        return self._open()[0].embedding.wait(seconds)

    def _open(self) -> tuple[Engine, Companion]:
        current = settings.load(self._home.settings)
        self.idle_seconds = math.inf if self._stays else current.idle_seconds
        with self._opening:
            if self._parts is None:
                engine = Engine(self._home, current.embedder, self._llm or current.llm)
                self._parts = engine, Companion(self._home, engine)
            engine, companion = self._parts
            self._database(engine).mend()
            engine.use_embedder(current.embedder)
            engine.worker.use(self._llm or current.llm)
        with suppress(Outage):  # Nothing is stored until it has succeeded.
            companion.blackouts.follow(current.retain.exclude)
        return engine, companion

    def _database(self, engine: Engine) -> LocalDatabase:
        assert isinstance(engine.database, LocalDatabase)
        return engine.database

    def _on_event(
        self,
        host: Host,
        event: Event,
        variables: Mapping[str, str],
        deliver: Callable[[Advice, Sequence[str]], bool] | None,
    ) -> None:
        _, companion = self._open()
        mistakes = []
        try:
            current = settings.load(self._home.settings, variables)
        except BackstoryError as error:
            # No later try would read this variable any better, but one that is about recall need not cost the turn.
            mistakes.append(str(error))
            try:
                of_capture = {name: value for name, value in variables.items() if "RETAIN" in name}
                current = settings.load(self._home.settings, of_capture | {"BACKSTORY_AUTO_RECALL": "false"})
            except BackstoryError:
                current = settings.load(self._home.settings, dict.fromkeys(_SWITCHES, "false"))
        if current.debug:
            log.info("%s in %s, conversation %s", event.name, event.folder, event.conversation)
        reply = (lambda advice: deliver(advice, mistakes)) if deliver else None
        companion.on_event(host, event, current, variables.get("TZ"), reply)

    def _replay_notes(self) -> None:
        """Act on the events that hooks could not hand over."""
        with self._replaying:
            own, *spare = map(Path, hook.left_in(str(self._home.root), hook.NOTES))
            notes = [path for folder in (own, *spare) for path in folder.glob("*.json")]
            for path in sorted(notes, key=lambda path: path.lstat().st_mtime):
                try:
                    note = json.loads(os.readlink(path) if path.is_symlink() else path.read_bytes())
                    host = HOSTS[note["host"]]
                    if event := host.event(note["event"], note["variables"]):
                        self._on_event(host, event, note["variables"], None)
                except MALFORMED as error:
                    log.warning("A note of an event was not understood (%s)", type(error).__name__)
                with suppress(OSError):
                    path.unlink()
            for folder in spare:
                with suppress(OSError):
                    folder.rmdir()

    def _problems(self, more: Sequence[str] = ()) -> list[str]:
        if problem := self._home.write_problem():
            return [problem]  # The others would only be its effects.
        found: list[str | None] = [*more]
        if self._parts:
            engine, companion = self._parts
            damage = self._damage()
            found += [
                str(damage) if damage and not damage.is_told else None,
                self._database(engine).problem,
                engine.embedding.problem,
                engine.worker.problem,
                *companion.follower.problems.values(),
                *companion.outbox.problems(),
            ]
        return [problem for problem in dict.fromkeys(found) if problem]

    def _damage(self) -> Damage | None:
        """Once the transcripts have been read again, since only then is it known what was lost."""
        with suppress(BackstoryError), self.engine.database.reading() as db:
            damage = Damage.latest(db)
            if damage and time.time() - damage.at < DAMAGE_SHOWN_SECONDS and not state.get(db, REFILL_DUE):
                return damage
        return None

    def _mark_damage_told(self, told: Sequence[str]) -> None:
        if (damage := self._damage()) and str(damage) in told:
            with suppress(BackstoryError), self.engine.database.writing() as db:
                replace(damage, is_told=True).save(db)
