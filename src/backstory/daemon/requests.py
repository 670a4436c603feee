"""What the daemon does with a request: a hook's event, or one of the service's operations."""

import inspect
import json
import logging
import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from backstory import hook
from backstory.capture.folders import Folders
from backstory.capture.follower import EVERY_TRANSCRIPT
from backstory.core import settings
from backstory.core.errors import BackstoryError, Damaged, Forbidden, Outage
from backstory.core.home import Home
from backstory.daemon import hook_fallback
from backstory.daemon.notices import Notices
from backstory.hosts import sightings
from backstory.hosts.base import MALFORMED, Event, Host
from backstory.hosts.known import HOSTS
from backstory.memory.engine import LocalEngine
from backstory.service.agents import Agents
from backstory.service.local import LocalService

log = logging.getLogger(__name__)

# At a cold start, the first prompt waits this long for the turns that piled up.
BACKLOG_SECONDS = 0.8
# A migration or a rebuild may take a minute. The socket opens after this long, and hooks do not wait for it.
START_SECONDS, HOOK_PATIENCE_SECONDS = 2.2, 0.4
_SWITCHES = ("BACKSTORY_AUTO_RECALL", "BACKSTORY_AUTO_RETAIN")


class Daemon:
    """With bad settings or a bad database it stays up, says so, and tries again at each request."""

    def __init__(self, home: Home, *, llm: settings.LlmSettings | None = None, stays: bool = False) -> None:
        """A server passes the model that its variables name, and stays however long it is idle."""
        self._home, self._llm, self._stays = home, llm, stays
        self._opening, self._replaying = threading.Lock(), threading.Lock()
        self._parts: tuple[LocalEngine, Agents] | None = None
        self._notices = Notices(home)
        self.idle_seconds = settings.Settings().idle_seconds

    def start(self) -> None:
        def begin() -> None:
            with suppress(BackstoryError):
                self._replay_notes()
                self._open()[1].recorder.follower.expect(EVERY_TRANSCRIPT, awaited_for=BACKLOG_SECONDS)

        (starting := threading.Thread(target=begin, daemon=True)).start()
        starting.join(START_SECONDS)

    def close(self) -> None:
        if self._parts:
            with suppress(BackstoryError):
                self._notices.note_recovery(self._problems)
            self._parts[0].close()

    @property
    def service(self) -> LocalService:
        self._open()[0].embedding.await_the_model()
        return self._service

    def tick(self) -> bool:
        """Does the periodic chores, and returns whether there is work in hand."""
        with suppress(BackstoryError):
            if self._parts:
                self._replay_notes()
                memory, agents = self._open()
                if memory.backups.refill_is_due():
                    agents.recorder.follower.expect(EVERY_TRANSCRIPT)
                self._notices.note_recovery(self._problems)
                return not memory.embedding.wait(0) or memory.scheduler.is_busy()
        return self._opening.locked()

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        memory, agents = self._open()
        memory.embedding.await_the_model()
        run = self.use_tool if name == "use_tool" else self._operations.get(name)
        if run is None:
            raise BackstoryError(f"The daemon offers no `{name}`.")
        with suppress(BackstoryError):  # A full disk must not end recall.
            self._replay_notes()
        commits = memory.backups.commits_by_this_thread()
        try:
            return run(*args, **kwargs)
        except Damaged:
            if memory.backups.commits_by_this_thread() != commits:
                raise  # A second try might do it twice.
        self._open()
        agents.recorder.catch_up()
        return run(*args, **kwargs)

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
        problems: list[str] = []
        try:
            if self._opening.acquire(timeout=HOOK_PATIENCE_SECONDS):
                self._opening.release()
                try:
                    self._answer(host, event, variables, send)
                except Damaged:  # Opening again mends it.
                    self._answer(host, event, variables, send)
                return
        except BackstoryError as error:
            log.warning("%s", error)
            problems.append(str(error))
        # The hook may have had its answer, and then it keeps no note itself.
        hook.keep_note(str(self._home.root), name, json.loads(payload), dict(variables))
        notice = self._notices.news(self._problems(problems)) if problems and event.kind == "prompt" else ""
        send(hook.LATER + _encoded(host.reply(event, "", notice, hook_fallback.denial(self._home, host, event))))

    def use_tool(
        self, folder: str, agent: str | None, name: str, arguments: Mapping[str, Any], variables: Mapping[str, str]
    ) -> dict[str, Any]:
        """Answers an MCP call from the project in this folder."""
        from backstory.daemon import tools

        _, agents = self._open()

        def reach(named: str | None) -> tools.Reach:
            scope, refusal = agents.reach(folder, agent)
            if named not in (None, *scope.banks):
                raise Forbidden(f"This project reads only {', '.join(scope.banks)}. Leave out bank_id.")
            asker = partial(
                tools.Reach, zone=variables.get("TZ"), budget=self._settings_with(variables)[0].recall.budget
            )
            if named not in (None, scope.bank):
                return asker([named or ""], "Only the project's own bank is written to. Leave out bank_id.")
            return asker(
                list(dict.fromkeys(filter(None, (scope.bank, *scope.banks)))),
                refusal,
                note_opened=agents.note_opened,
                folder=folder,
                projects=scope.own,
            )

        return tools.call(tools.Tools(self._service, reach), name, arguments)

    def read_transcripts(self) -> None:
        self._replay_notes()
        self._open()[1].recorder.catch_up()

    def _open(self) -> tuple[LocalEngine, Agents]:
        current = settings.load(self._home.settings)
        self.idle_seconds = math.inf if self._stays else current.idle_seconds
        with self._opening:
            if self._parts is None:
                memory = LocalEngine(self._home, current.embedder, self._llm or current.llm, hurries=True)
                self._service = LocalService(memory, agents := Agents(memory))
                self._operations = {name: one for name, one in inspect.getmembers(self._service) if name[0] != "_"}
                self._parts = memory, agents
            memory, agents = self._parts
            memory.backups.mend()
            memory.embedding.use(current.embedder)
            memory.worker.use(self._llm or current.llm)
        with suppress(Outage):  # Nothing is stored until it has succeeded.
            agents.recorder.blackouts.follow(current.retain.exclude)
        return memory, agents

    def _answer(
        self, host: Host, event: Event, variables: Mapping[str, str], send: Callable[[bytes], bool] | None
    ) -> None:
        """Handles an event and sends the answer. `send` is None when the hook is long gone."""
        (memory, agents), (current, mistakes) = self._open(), self._settings_with(variables)
        if send and event.kind in ("prompt", "subagent"):
            memory.embedding.await_the_model()
        if current.debug:
            folder = "an excluded folder" if Folders(current.retain.exclude).cover(event.folder) else event.folder
            log.info("%s in %s, conversation %s", event.name, folder, event.conversation)
        answering = agents.answering(host, event, current, variables.get("TZ"), is_awaited=send is not None)
        with memory.database.on_one_connection(), answering as answer:
            problems = self._problems(mistakes) if send and event.kind == "prompt" else []
            receipt = answer.advice.receipt if current.receipts else ""
            notice = "\n".join(filter(None, [self._notices.news(problems), receipt]))
            output = host.reply(event, answer.advice.text, notice, answer.advice.denial)
            answer.has_arrived = send is not None and send(hook.DONE + _encoded(output))
            sightings.note(self._home, host, event)
        if answer.has_arrived and problems:
            memory.backups.mark_as_told(problems)
        elif answer.has_arrived and event.kind == "prompt" and memory.embedding.embedder:
            self._notices.clear()

    def _settings_with(self, variables: Mapping[str, str]) -> tuple[settings.Settings, list[str]]:
        try:
            return settings.load(self._home.settings, variables), []
        except BackstoryError as error:
            # No later try would read this variable any better, but one that is about recall need not cost the turn.
            of_capture = {name: value for name, value in variables.items() if "RETAIN" in name}
            with suppress(BackstoryError):
                return settings.load(self._home.settings, of_capture | {"BACKSTORY_AUTO_RECALL": "false"}), [str(error)]
            return settings.load(self._home.settings, dict.fromkeys(_SWITCHES, "false")), [str(error)]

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
                        self._answer(host, event, note["variables"], None)
                except MALFORMED as error:
                    log.warning("A note of an event was not understood (%s)", type(error).__name__)
                with suppress(OSError):
                    path.unlink()
            for folder in spare:
                with suppress(OSError):
                    folder.rmdir()

    def _problems(self, more: Sequence[str] = ()) -> list[str]:
        if self._parts:
            return self._parts[1].problems(more)
        return [problem] if (problem := self._home.write_problem()) else list(more)


def _encoded(output: Mapping[str, Any]) -> bytes:
    return json.dumps(output).encode() if output else b""
