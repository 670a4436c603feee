"""A fork copies nothing in."""

import json
from contextlib import closing

import pytest

from backstory.hosts.known import HOSTS
from backstory.hosts.lines import zstd
from backstory.storage import banks as bank_store
from backstory.storage import transcripts
from backstory.text.passages import fingerprint
from tests.clients import Clients
from tests.desk import Desk
from tests.talks import (
    Claude,
    ClaudeBranch,
    ClaudeWithNewIds,
    Codex,
    CodexToday,
    CodexWithoutTurnIds,
    Copilot,
    Cursor,
    Gemini,
    GeminiSavedChat,
    OpenCode,
    Pi,
)
from tests.world import git

FIRST = ("The ferry layer is called waterways now.", "I renamed it everywhere.")
SECOND = ("The vault is in Zurich.", "Noted in the runbook.")
OWN = ("Try it with a queue instead.", "The queue works.")


NAMING_A_PARENT = [Claude, ClaudeBranch, ClaudeWithNewIds, Codex, CodexWithoutTurnIds, Pi, Copilot, Gemini, OpenCode]
COPYING = [*NAMING_A_PARENT, GeminiSavedChat]


class Machine(Desk):
    def __init__(self, memory, folder):
        super().__init__(memory, folder)
        self.other = folder / "other"
        git(self.other, "init", "-b", "main")

    def talk(self, kind, folder=None):
        return kind(self.folder, folder or self.project).say(*FIRST).say(*SECOND)

    def read(self, *talks):
        """Imports these in order, and returns each text in memory with its conversation."""
        for talk in talks:
            assert not self.agents.recorder.import_transcripts(talk.host, [str(talk.path)], {}).skipped
        return sorted((one.text, one.document) for one in self.memories())

    def memories(self):
        return [one for bank in self.memory.read(bank_store.names) for one in self.memory.list_memories(bank).items]

    def id_of(self, text):
        return next(one.id for one in self.memories() if one.text == text)

    def exclude(self, folder):
        self.memory.home.settings.write_text(f"[retain]\nexclude = [{json.dumps(str(folder))}]\n", encoding="utf-8")


@pytest.fixture
def machine(local_engine, tmp_path):
    return Machine(local_engine, tmp_path)


def said(*pairs):
    return sorted((text, talk.id) for talk, texts in pairs for text in texts)


@pytest.mark.parametrize("kind", [*COPYING, CodexToday])
def test_each_turn_is_stored_once_under_its_own_conversation_though_forks_are_read_first(machine, kind):
    parent = machine.talk(kind)
    fork = parent.fork(upto=1).say(*SECOND)  # It repeats what its parent went on to say.
    grandchild = fork.fork().say(*OWN)
    stranger = kind(machine.folder, machine.project).say(*FIRST)

    assert machine.read(grandchild, fork, stranger, parent) == said(
        (parent, FIRST + SECOND), (fork, SECOND), (grandchild, OWN), (stranger, FIRST)
    )
    assert set(map(fingerprint, FIRST + SECOND)) <= machine.memory.read(transcripts.holdings, grandchild.id)


@pytest.mark.parametrize("kind", [*NAMING_A_PARENT, CodexToday])
def test_a_fork_in_another_folder_stores_its_own_turns_and_names_its_parent(machine, kind):
    parent = machine.talk(kind)
    fork = parent.fork(machine.other)
    machine.read(parent, fork)

    assert machine.read(fork.say(*OWN)) == said((parent, FIRST + SECOND), (fork, OWN))
    banks = machine.memory.read(bank_store.names)
    assert [machine.memory.reading.open(banks, one.id).parent for one in (parent, fork)] == ["", parent.id]


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize("kind", [Codex, OpenCode, GeminiSavedChat])
def test_what_was_forgotten_edited_or_paused_stays_out(machine, kind, is_deleted):
    machine.read(parent := machine.talk(kind))
    machine.memory.forgetting.forget("shop", [machine.id_of(FIRST[0])])
    machine.memory.forgetting.edit("shop", machine.id_of(SECOND[0]), "It is in Geneva.")
    machine.agents.recorder.set_paused(True)
    parent.say("Between us, the walrus is leaving.", "Understood.")
    machine.agents.recorder.set_paused(False)
    fork = parent.fork().say(*OWN)
    if is_deleted:
        parent.delete()

    assert machine.read(fork) == said((parent, (FIRST[1], "It is in Geneva.", SECOND[1])), (fork, OWN))
    assert fingerprint(FIRST[0]) not in machine.memory.read(transcripts.holdings, fork.id)


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize("kind", [Claude, Codex, Pi, Gemini, OpenCode])
def test_a_fork_brings_nothing_out_of_an_excluded_folder(machine, kind, is_deleted):
    machine.exclude(machine.other)
    parent = machine.talk(kind, machine.other)
    fork = parent.fork(machine.project).say(*OWN)
    if is_deleted:
        parent.delete()

    assert machine.read(fork) == said((fork, OWN))


@pytest.mark.parametrize("kind", [Claude, Pi, Copilot, Gemini])
def test_a_fork_made_in_a_pause_does_not_keep_its_parents_turns_out(machine, kind, monkeypatch):
    parent = machine.talk(kind)
    machine.agents.recorder.set_paused(True)
    fork = parent.fork().say(*OWN)
    monkeypatch.setattr(HOSTS[kind.host], "history", lambda: [fork.path])
    machine.read(fork)
    machine.agents.recorder.set_paused(False)

    assert machine.read(fork, parent) == said((parent, FIRST + SECOND))


@pytest.mark.parametrize("was_read", [False, True])
@pytest.mark.parametrize("kind", [Claude, Codex, OpenCode])
def test_the_turns_of_a_deleted_parent_are_stored_once(machine, kind, was_read):
    parent = machine.talk(kind)
    fork, sibling = parent.fork().say(*OWN), parent.fork(machine.other).say(*OWN)
    if was_read:
        machine.read(parent)
        machine.memory.write(transcripts.drop_transcript, str(parent.path))
    parent.delete()

    assert machine.read(fork, sibling) == said(
        (parent if was_read else fork, FIRST + SECOND), (fork, OWN), (sibling, OWN)
    )
    assert fingerprint(FIRST[0]) in machine.memory.read(transcripts.holdings, sibling.id)


@pytest.mark.parametrize("kind", [Codex, CodexToday, OpenCode])
def test_a_secret_from_the_parent_is_masked_in_the_fork(machine, kind):
    parent = kind(machine.folder, machine.project).say("The database password is Tr0ub4dor-x91", "Thanks.")
    machine.read(fork := parent.fork())

    assert machine.read(fork.say("Connect", "I tried Tr0ub4dor-x91 there.")) == said(
        (fork, ("Connect", "I tried [redacted] there."))
    )


def test_an_archived_and_compressed_codex_parent_is_found_and_its_rollback_is_its_own(machine):
    parent = machine.talk(Codex)
    parent.exchanges.append([parent.event("turn_aborted"), parent.event("thread_rolled_back", num_turns=1)])
    parent.write(parent.exchanges[-1])
    fork = parent.fork().say(*OWN)
    (archived := machine.folder / "archived_sessions" / f"{parent.path.name}.zst").parent.mkdir()
    archived.write_bytes(zstd.compress(parent.path.read_bytes()))
    parent.delete()
    parent.path = archived

    assert machine.read(fork, parent) == said((parent, FIRST + SECOND), (fork, OWN))
    assert {one.text for one in machine.memories() if one.undone or one.interrupted} == set(SECOND)


def test_a_copy_that_is_read_while_it_is_written_stays_a_copy(machine):
    parent = machine.talk(Codex)
    fork = parent.fork().say(*OWN)
    rows = fork.path.read_bytes().splitlines(keepends=True)
    for end in range(1, len(rows) + 1):
        fork.path.write_bytes(b"".join(rows[:end]))
        machine.read(fork)

    assert machine.read() == said((fork, OWN))


def test_a_duplicated_cursor_chat_adds_only_its_own_turns(machine):
    machine.read(parent := machine.talk(Cursor))
    machine.memory.forgetting.forget("shop", [machine.id_of(FIRST[0])])
    fork, stranger = parent.fork(upto=1).say(*SECOND), Cursor(machine.folder, machine.project).say(*FIRST)

    found = machine.read(fork, stranger)

    assert found == said((parent, FIRST[1:] + SECOND), (fork, SECOND), (stranger, FIRST))


def forget(world, text):
    world.run("forget", next(one["id"] for one in world.items() if one["text"] == text), "--yes")


def test_a_real_opencode_fork_copies_nothing_in_even_after_a_restore(new_world):
    with closing(Clients(world := new_world(), "opencode")) as clients:
        world.run("setup", "--yes", "--agent", "opencode")
        world.run("backup", backup := world.root / "backup.db")
        clients.opencode(FIRST[0], replies=[("bash", {"command": "touch a", "description": "Make"}), FIRST[1]])
        forget(world, FIRST[0])
        clients.opencode(OWN[0], "--continue", "--fork", replies=[FIRST[1]])

    expected = sorted(["Ran: touch a", FIRST[1], OWN[0], FIRST[1]])
    assert sorted(world.texts()) == expected
    world.run("restore", backup)
    world.run("import", "opencode")
    assert sorted(world.texts()) == expected


def test_a_real_codex_fork_of_an_older_thread_copies_nothing_in(new_world):
    with closing(Clients(world := new_world(), "codex")) as clients:
        parent = Codex(world.root / ".codex", world.project)
        meta = json.loads(parent.path.read_bytes())
        meta["payload"] |= {"originator": "codex_exec", "cli_version": "0.130.0", "model_provider": "mock"}
        parent.delete()
        parent.write([meta])
        parent.say(*FIRST).say(*SECOND)
        world.run("setup", "--yes", "--agent", "codex")
        forget(world, SECOND[0])
        clients.codex(FIRST[0], "fork", parent.id, replies=[OWN[1]])

    assert sum(SECOND[0] in path.read_text(encoding="utf-8") for path in world.root.rglob("rollout-*")) == 2
    assert sorted(world.texts()) == sorted([*FIRST, SECOND[1], FIRST[0], OWN[1]])
