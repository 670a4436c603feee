"""What the daemon does with a request."""

import json
import logging
import math
import os
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from backstory import hook, settings
from backstory.companion.companion import Companion
from backstory.companion.follower import EVERY_TRANSCRIPT
from backstory.companion.tool_calls import Advice
from backstory.engine.engine import Engine
from backstory.errors import BackstoryError
from backstory.home import Home, write_atomically
from backstory.hosts import HOSTS
from backstory.hosts.base import MALFORMED, Event, Host
from backstory.records import Status
from backstory.store import conversations

log = logging.getLogger(__name__)
# At a cold start, the first prompt waits this long for the turns that piled up.
BACKLOG_SECONDS = 0.8
_ENGINE_PARTS = ("intake", "rulebook", "library", "profiles", "pages", "worker", "meter", "tokens", "archive")
_SWITCHES = ("BACKSTORY_AUTO_RECALL", "BACKSTORY_AUTO_RETAIN")


class Service:
    """With bad settings or a bad database it stays up, says so, and tries again at each request."""

    def __init__(self, home: Home, *, llm: settings.LlmSettings | None = None, stays: bool = False) -> None:
        """A server passes the model that its variables name, and stays however long it is idle."""
        self._home, self._llm, self._stays = home, llm, stays
        self._opening, self._replaying = threading.Lock(), threading.Lock()
        self._parts: tuple[Engine, Companion] | None = None
        self.idle_seconds = settings.Settings().idle_seconds

    def start(self) -> None:
        with suppress(BackstoryError):
            self._replay_notes()
            self._open()[1].follower.expect(EVERY_TRANSCRIPT, awaited_for=BACKLOG_SECONDS)

    @property
    def engine(self) -> Engine:
        return self._open()[0]

    def tick(self) -> bool:
        """Whether there is work in hand."""
        with suppress(BackstoryError):
            if self._parts:
                self._replay_notes()
                return (
                    not self._open()[0].embedding.wait(0)
                    or self._open()[1].upkeep.is_busy()
                    or self._open()[0].worker.is_busy()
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
        return getattr(receiver, method)(*args, **kwargs)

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
            output = host.reply(event, advice.text, self._news(problems) if tell else "", advice.denial)
            return send(verdict + (json.dumps(output).encode() if output else b""))

        try:
            self._on_event(host, event, variables, partial(reply, hook.DONE))
        except BackstoryError as error:
            log.warning("%s", error)
            reply(hook.LATER, Advice(), [str(error)])

    def status(self) -> Status:
        engine, _ = self._open()
        banks = engine.banks()
        with engine.database.reading() as db:
            paused, (transcripts, bad_lines) = conversations.is_paused(db), conversations.totals(db)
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
        self._open()[0].database.verify()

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
            self._parts[0].use_embedder(current.embedder)
            self._parts[0].worker.use(self._llm or current.llm)
            return self._parts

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
        reply = (lambda advice: deliver(advice, mistakes + self._problems())) if deliver else None
        companion.on_event(host, event, current, variables.get("TZ"), reply)

    def _replay_notes(self) -> None:
        """Act on the events that hooks could not hand over."""
        with self._replaying:
            for path in sorted(self._home.notes.glob("*.json"), key=os.path.getmtime):
                try:
                    note = json.loads(path.read_bytes())
                    host = HOSTS[note["host"]]
                    if event := host.event(note["event"], note["variables"]):
                        self._on_event(host, event, note["variables"], None)
                except MALFORMED as error:
                    log.warning("A note of an event was not understood (%s)", type(error).__name__)
                path.unlink(missing_ok=True)

    def _problems(self) -> list[str]:
        if self._parts is None:
            return []
        engine, companion = self._parts
        found = [
            engine.embedding.problem,
            engine.worker.problem,
            *companion.follower.problems.values(),
            *companion.outbox.problems(),
        ]
        return [problem for problem in dict.fromkeys(found) if problem]

    def _news(self, problems: Sequence[str]) -> str:
        """The problems that the user has not been told of. One that went away is news if it returns."""
        if not problems and self._parts and self._parts[0].embedding.embedder:
            for marker in self._home.notices.glob("*"):
                marker.unlink(missing_ok=True)
        news = []
        for problem in problems:
            # Details in brackets, such as the network's error, change while the problem stays the same.
            marker = self._home.notices / f"{zlib.crc32(problem.partition('(')[0].encode(errors='replace')):08x}"
            if not marker.exists():
                news.append(f"Backstory: {problem}")
                with suppress(OSError):
                    write_atomically(marker, b"")
        return "\n".join(news)
