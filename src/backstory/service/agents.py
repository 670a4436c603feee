"""Where an agent's event meets capture, advice and sync."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from backstory.advice.advisor import Advisor, Answer
from backstory.advice.briefs import Briefs
from backstory.advice.conversation import LiveConversation
from backstory.advice.threads import InTheCode
from backstory.advice.why import CHANGES
from backstory.advice.why import why as explain
from backstory.capture import git
from backstory.capture.code_state import CodeState
from backstory.capture.projects import Projects
from backstory.capture.recorder import FRESH_SECONDS, Recorder
from backstory.core import settings as settings_file
from backstory.core.errors import BackstoryError
from backstory.core.history import Why
from backstory.core.listings import Injection
from backstory.core.records import SPLIT, Memory, Retained, Scope
from backstory.core.settings import Settings
from backstory.hosts.base import Event, Host
from backstory.hosts.claude_code.transcript import spoken
from backstory.hosts.known import HOSTS
from backstory.memory.engine import LocalEngine
from backstory.storage import banks as bank_store
from backstory.storage import kept_out, tallies, transcripts
from backstory.sync.servers import Servers
from backstory.sync.sharing import Sharing
from backstory.text.clean import label
from backstory.text.speakers import users_part


class Agents:
    def __init__(self, memory: LocalEngine) -> None:
        self._memory, self._projects, self._code = memory, Projects(memory), CodeState(memory)
        self.recorder = Recorder(memory, self._projects, self._code)
        self.sync = Sharing(memory, Servers(memory), self.recorder)
        self._advisor = Advisor(memory, self._code, self.recorder.blackouts, self.sync.recall)
        self._briefs = Briefs()

    @contextmanager
    def answering(
        self, host: Host, event: Event, settings: Settings, zone: str | None, *, is_awaited: bool = True
    ) -> Iterator[Answer]:
        """Yields an event's answer. The caller sends it inside the block, so that no write delays the agent."""
        transcript, follower = self.recorder.registration.after(host, event, settings), self.recorder.follower
        conversation = LiveConversation(
            host=host,
            settings=settings,
            scope=self._projects.scope(transcript.bank if transcript else None, settings, host.name),
            top=Path(transcript.top) if transcript else None,
            checkout=Path(transcript.checkout) if transcript else None,
            id=label(event.conversation),
            transcript=event.transcript,
            zone=zone,
        )
        is_opening = event.kind in ("start", "cleared", "compacted", "resumed")
        if event.kind in ("cleared", "compacted"):
            self._memory.write(transcripts.release, conversation.id, injected_too=True)
        if event.kind == "compacted" and transcript:
            follower.expect(transcript.path, awaited_for=FRESH_SECONDS)
        if event.brief or event.kind == "subagent":
            event = replace(event, brief=self._briefs.of(event))
        if is_awaited and (is_opening or event.call or event.kind in ("prompt", "subagent")):
            if not event.call:
                follower.settle()
            with self._advisor.answering(conversation, event) as answer:
                yield answer
            self.recorder.after(host, event, transcript)
        else:
            # Nobody waits, and the next prompt elsewhere should find this turn expected.
            self.recorder.after(host, event, transcript)
            yield Answer()
        if event.kind in ("stop", "end") and not event.subagent:
            self._advisor.end_turn(conversation)
        if not (event.call or event.kind == "prompt"):
            self._advisor.expect(conversation)
        if event.kind == "end" and self._memory.meter.has_model:
            follower.settle()
            self._memory.worker.hasten(conversation.id)
        if is_opening:
            self.sync.expect_rules()
            self._memory.searcher.warm(conversation.scope.banks)

    def problems(self, more: Sequence[str] = ()) -> list[str]:
        if problem := self._memory.home.write_problem():
            return [problem]  # The others would only be its effects.
        found = [*more, *self._memory.backups.problems(), *self._memory.health()["problems"]]
        return list(dict.fromkeys([*found, *self.recorder.follower.problems.values(), *self.sync.problems()]))

    def scope(self, folder: str) -> Scope:
        return self._new_conversation(folder).scope

    def reach(self, folder: str, agent: str | None) -> tuple[Scope, str | None]:
        """Returns the banks for an agent's own calls, and the reason if it may not write."""
        settings = settings_file.load(self._memory.home.settings)
        project = self._projects.project(Path(folder), settings)
        paused = "Recording is paused." if self._memory.read(kept_out.is_paused) else None
        scope = self._projects.scope(project.name if project else None, settings, agent)
        return scope, paused if project else "This folder is never recorded."

    def context(
        self, folder: str, prompt: str, variables: Mapping[str, str], at: datetime | None, bank: str | None
    ) -> Injection:
        """Returns what the hook would inject in a new conversation."""
        conversation = replace(self._new_conversation(folder, variables), now=at)
        if bank:
            conversation = replace(conversation, scope=replace(conversation.scope, own=(bank,)))
        elif conversation.top:
            with suppress(git.TooSlow):
                self._code.refresh(conversation.top, conversation.scope.own)
        return self._advisor.at_a_prompt(conversation, users_part(spoken(prompt)))

    def briefing(self, folder: str) -> str:
        return self._advisor.briefing.compose(self._new_conversation(folder))[0]

    def primer(self, folder: str) -> list[str]:
        return self._advisor.briefing.primer(self._new_conversation(folder))

    def why(self, folder: str, target: str, limit: int = CHANGES) -> Why:
        here = self._new_conversation(folder)
        if here.top is None:
            raise BackstoryError("This folder is in `retain.exclude`, so nothing is known of its files.")
        screen = self.recorder.blackouts.of_commits(here.top)
        return explain(self._memory, screen, here.scope.own, Path(folder), here.top, target, limit)

    def standing_in(self, folder: str) -> InTheCode:
        here = self._new_conversation(folder)
        return partial(self._code.standing, here.top, here.scope.own)

    def note_opened(self, bank: str) -> None:
        with suppress(BackstoryError):  # A full disk must not keep an agent from reading.
            self._memory.write(tallies.add, str(self._memory.clock().astimezone().date()), bank, "opened")

    def against_the_code(self, memory: Memory) -> str | None:
        """Says what has become of a memory's files (empty if nothing), or returns None if there is no checkout."""
        if (top := self.checkout_of(memory.bank)) is None:
            return None
        with suppress(git.TooSlow):
            self._code.refresh(top, [memory.bank])
        return self._code.caveat(top, memory, git.branch(top))

    def scope_of(self, bank: str) -> Scope:
        """Returns the scope of the agents that write to this bank."""
        return self._projects.scope(bank, settings_file.load(self._memory.home.settings))

    def checkout_of(self, bank: str) -> Path | None:
        renamed, project = self._memory.read(bank_store.renamed), bank.partition(SPLIT)[0]
        places = (
            one for one in self._memory.read(transcripts.known_places) if renamed.get(one.bank, one.bank) == project
        )
        return next((Path(one.path) for one in places if os.path.isdir(one.path)), None)

    def commands_run(self, folder: str, limit: int) -> list[str]:
        return self._memory.history.commands_run(self.scope(folder).own, limit)

    def learned_here(self, folder: str, retained: Retained) -> None:
        """Tie what was just retained to the code in this folder, if it went to that folder's bank."""
        here = self._new_conversation(folder)
        if here.top and retained.bank in here.scope.own:
            page = self._memory.list_memories(retained.bank, document=retained.document, limit=len(retained.memory_ids))
            with suppress(git.TooSlow):
                self._code.refresh(here.top, here.scope.own)
                self._code.stamp(here.top, [memory.number for memory in page.items])

    def _new_conversation(self, folder: str, variables: Mapping[str, str] | None = None) -> LiveConversation:
        settings = settings_file.load(self._memory.home.settings, variables)
        project = self._projects.project(Path(folder), settings)
        return LiveConversation(
            host=next(iter(HOSTS.values())),
            settings=settings,
            scope=self._projects.scope(project.name if project else None, settings),
            top=project.checkout.top if project else None,
            checkout=project.checkout.path if project else None,
            zone=(variables or {}).get("TZ"),
        )
