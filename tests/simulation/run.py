"""One seeded run. Each step does something real, tells the model, and checks the member against it."""

import os
import random
import shutil
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from backstory.core.access import Link
from tests import talks
from tests.simulation.model import Model, Text
from tests.simulation.stage import BANK, NAMES, staged, words_in

STEPS = 45
SENTENCES = {
    "turn": "The {} valve leaks.",
    "lesson": "Never use {} in this project.",
    "note": "Orders go through {} first.",
    "rule": "Ask {} before a release.",
}
WEIGHTS = {
    "talk": 10,
    "talk_unhooked": 2,
    "import_history": 2,
    "fork": 3,
    "delete_transcript": 1,
    "retain": 5,
    "pause_or_resume": 3,
    "edit": 4,
    "forget": 5,
    "forget_conversation": 2,
    "forget_old": 1,
    "forget_bank": 0.7,
    "hide": 1,
    "add_rule": 2,
    "confirm": 3,
    "word_a_lesson": 2,
    "reword_rule": 2,
    "remove_rule": 1.5,
    "dismiss": 1.5,
    "back_up": 5,
    "restore": 5,
    "next_day": 3,
    "lose_database": 1,
    "restart": 1,
    "jump_clock": 2,
    "connect": 4,
    "disconnect": 1,
    "push": 2,
    "step": 8,
    "come_in_step": 12,
    "back_up_server": 3,
    "roll_back_server": 3,
    "empty_server": 1,
    "delete_server_bank": 1,
    "erase_on_server": 1,
}


def run(seed, folder, steps=STEPS):
    """Returns how often each kind of step did something. A failure names the seed and every step."""
    chance, model = random.Random(seed), Model(NAMES)
    with staged(folder, random.Random(seed), lambda *sent: play.check_sending(*sent)) as (server, members):
        play = Play(chance, model, server, members)
        try:
            for member in members:
                play.do("connect" if chance.random() < 0.7 else "talk", member)
            for _ in range(steps):
                play.do(chance.choices(list(WEIGHTS), list(WEIGHTS.values()))[0], chance.choice(members))
            play.finish()
        except Exception as error:
            error.add_note("\n".join([f"Seed {seed}:", *play.log]))
            raise
    return play.done


class Play:
    def __init__(self, chance, model, server, members):
        self.chance, self.model, self.server, self.members = chance, model, server, members
        self.log, self.done, self.leaks = [], Counter(), []
        self.talks, self.unhooked, self.backups = ({name: [] for name in NAMES} for _ in range(3))
        self.server_backups = []

    def do(self, step, member):
        self.member, self.ledger = member, self.model.of[member.name]
        self.log.append(f"{member.name} {step}")
        with member.at_work():
            if getattr(self, step)() is False:
                self.log.pop()
                return
        self.done[step] += 1
        self.check(member)

    def note(self, *details):
        self.log[-1] += "".join(f" {one}" for one in details)

    # Saying things

    def write(self, kind, talk=None, **how):
        self.model.say(word := self.model.new_word(), Text(self.member.name, kind, talk), **how)
        self.note(kind, word)
        return SENTENCES[kind].format(word)

    def say_in(self, talk, **how):
        kinds = self.chance.choice([["turn"], ["turn"], ["lesson"], ["lesson"] * 3])
        talk.say(" ".join(self.write(kind, talk, **how) for kind in kinds), self.write("turn", talk, **how))

    def talk(self):
        known = self.talks[self.member.name]
        if not known or self.chance.random() < 0.5:
            kind = self.chance.choice([talks.Claude, talks.Codex, talks.OpenCode])
            known.append(kind(self.member.folder, self.member.project))
        self.note(type(talk := self.chance.choice(known)).__name__)
        self.say_in(talk)
        self.member.follow(talk)

    def talk_unhooked(self):
        self.unhooked[self.member.name].append(talk := talks.Claude(self.member.folder, self.member.project))
        self.say_in(talk, is_read=False)

    def import_history(self):
        if not (found := self.unhooked[self.member.name]):
            return False
        self.member.recorder.import_transcripts("claude-code", [str(one.path) for one in found], {})
        for word, text in self.model.texts.items():
            if text.talk in found:
                self.model.store(word)
        found.clear()
        return True

    def fork(self):
        if not (known := self.talks[self.member.name]):
            return False
        known.append(fork := self.chance.choice(known).fork())
        self.note(type(fork).__name__)
        self.say_in(fork)
        self.member.follow(fork)
        return True

    def delete_transcript(self):
        if not (known := self.talks[self.member.name]):
            return False
        (talk := known.pop(self.chance.randrange(len(known)))).delete()
        self.ledger.read -= {word for word, text in self.model.texts.items() if text.talk is talk}
        return True

    def retain(self):
        self.member.memory.retain(BANK, self.write("note"))

    def pause_or_resume(self):
        if not self.ledger.is_paused and self.chance.random() < 0.5:
            return False
        self.ledger.is_paused = not self.ledger.is_paused
        self.member.recorder.set_paused(self.ledger.is_paused)
        self.note(self.ledger.is_paused)
        return True

    def jump_clock(self):
        """Never forwards in a pause, which would then cover the times in between for good."""
        skew = timedelta(hours=self.chance.choice([-30, 0, 0, 5, 300]))
        if self.ledger.is_paused and skew > self.member.skew:
            return False
        self.member.skew = skew
        self.note(self.member.skew)
        self.ledger.must_send &= self.ledger.delivered
        self.member.sync.step()
        return True

    # Taking things back

    def own_memories(self):
        return [one for one in self.member.memories() if not one.from_team and "distilled" not in one.metadata]

    def pick(self, things):
        return self.chance.choice(sorted(things, key=lambda one: one.text)) if things else None

    def edit(self):
        if not (memory := self.pick(self.own_memories())):
            return False
        old, new = self.chance.choice(words_in(memory.text)), self.model.new_word()
        self.note(old, new)
        self.model.reword(old, new)
        self.model.beside |= dict.fromkeys(words_in(memory.text), new)
        self.ledger.read.difference_update(words_in(memory.text))
        self.member.memory.edit(BANK, memory.id, memory.text.replace(old, new))
        return True

    def end(self, memories, state="forgotten"):
        for memory in memories:
            for word in words_in(memory.text):
                self.note(word)
                if memory.from_team:
                    self.ledger.theirs.discard(word)
                    self.ledger.hidden.update([word, self.model.latest(word)] * (state != "left"))
                else:
                    self.model.end(word, state)

    def forget(self):
        if not (memory := self.pick(self.own_memories())):
            return False
        self.end([memory])
        self.member.memory.forget(BANK, memory.id)
        return True

    def hide(self):
        if not (memory := self.pick([one for one in self.member.memories() if one.from_team])):
            return False
        self.end([memory])
        self.member.memory.forget(BANK, memory.id)
        return True

    def forget_conversation(self):
        if not (memory := self.pick(self.own_memories())):
            return False
        self.end([one for one in self.member.memories() if one.document == memory.document])
        self.member.memory.forget_document(BANK, memory.document)
        return True

    def forget_old(self):
        if not (memory := self.pick(self.own_memories())):
            return False
        forgetting = self.member.memory.forgetting
        doomed = forgetting.matching([BANK], "", memory.said_at, 9999)
        self.end(doomed.listing.items)
        forgetting.forget_matching([BANK], "", memory.said_at, doomed.up_to)
        return True

    def forget_bank(self):
        if not self.member.memory.has_bank(BANK):
            return False
        self.end(self.member.memories(), "left")
        for rule in self.member.rules():
            for word in words_in(rule.text):
                if self.model.texts[word].owner == self.member.name and self.model.texts[word].kind == "rule":
                    self.model.end(word, "left")
                self.ledger.theirs.discard(word)
        self.ledger.has_emptied = True
        self.member.memory.delete_bank(BANK)
        return True

    # Rules

    def own_rules(self):
        rules = (one for one in self.member.rules() if not one.author)
        return [one for one in rules if self.model.texts[words_in(one.text)[0]].kind == "rule"]

    def pick_lesson(self):
        lessons = self.member.memory.rulebook.lessons([BANK])
        return self.pick([one for one in lessons if len(words_in(one.text)) == 1])

    def add_rule(self):
        self.member.memory.rulebook.add(BANK, self.write("rule"))

    def confirm(self):
        if not (lesson := self.pick_lesson()):
            return False
        self.note(word := words_in(lesson.text)[0])
        self.ledger.quoting.add(word)
        self.ledger.may_send.update([word] * bool(self.ledger.shares))
        self.member.memory.rulebook.confirm([BANK], lesson.id)
        return True

    def settle(self, lesson, change):
        """No other lesson may take its id, nor lose its own."""
        self.note(word := words_in(lesson.text)[0])
        self.ledger.dismissed.add(word)
        book = self.member.memory.rulebook
        before = {one.id: one.text for one in book.lessons([BANK]) if one.id != lesson.id}
        change(book)
        assert {one.id: one.text for one in book.lessons([BANK])} == before

    def word_a_lesson(self):
        if not (lesson := self.pick_lesson()):
            return False
        self.settle(lesson, lambda book: book.edit([BANK], lesson.id, self.write("rule")))
        return True

    def dismiss(self):
        if not (lesson := self.pick_lesson()):
            return False
        self.settle(lesson, lambda book: book.remove([BANK], lesson.id))
        return True

    def reword_rule(self):
        if not (rule := self.pick(self.own_rules())):
            return False
        old, new = words_in(rule.text)[0], self.model.new_word()
        self.note(old, new)
        self.model.reword(old, new)
        self.member.memory.rulebook.edit([BANK], rule.id, rule.text.replace(old, new))
        return True

    def remove_rule(self):
        if not (rule := self.pick(self.own_rules())):
            return False
        self.note(word := words_in(rule.text)[0])
        self.model.end(word, "erased")
        self.member.memory.rulebook.remove([BANK], rule.id)
        return True

    # Backups

    def snapshot(self, path):
        self.backups[self.member.name].append((path, set(self.ledger.here), set(self.ledger.quoting)))

    def back_up(self):
        self.member.memory.archive.back_up(str(path := self.member.folder / f"{len(self.log)}.db"))
        self.snapshot(path)

    def next_day(self):
        """The day's backup becomes an earlier day's."""
        database = self.member.memory._store.database
        database.back_up()
        with database._copying:
            newest = database.backups.automatic()[0]
            shutil.copy2(newest, path := newest.with_name(f"memory-2020-01-{len(self.log):02}.db"))
            os.utime(path, (1_600_000_000 + len(self.log),) * 2)
        self.snapshot(path)

    def restore(self):
        days = [one for one in self.backups[self.member.name] if one[0].name.startswith("memory-")]
        assert all(path.exists() for path, *_ in days[-5:]), "A day's backup is gone."
        if not (found := [one for one in self.backups[self.member.name] if one[0].exists()]):
            return False
        (path, held, quoting), model, ledger = self.chance.choice(found), self.model, self.ledger
        is_own = self.member.home.root not in path.parents
        how = self.chance.choice(["command", "by hand", *["with forgotten"] * is_own])
        self.note(path.name, how)
        if how == "by hand":
            with self.member.stopped():
                shutil.copyfile(path, self.member.home.database)
        else:
            restored = self.member.memory.backups.restore(path, with_forgotten=how != "command")
            self.snapshot(Path(restored.replaced))
        self.member.recorder.catch_up()
        present = self.present(self.member)
        for word in words_in(path.read_bytes()) if how == "with forgotten" else ():
            text = model.texts[word]
            if text.owner == self.member.name and text.state in ("forgotten", "left"):
                is_as_it_was = word in held and text.kind != "lesson"
                assert word in present or not is_as_it_was, f"{word} was not brought back"
                if word in present:
                    model.brought_back.update([word] * (text.state == "forgotten"))
                    text.state = "alive"
                    model.team_must_lose.discard(word)
                    ledger.may_send.discard(word)
        # An edited memory keeps its new wording if the database that is replaced still had that.
        kept = {new for word in held if (new := model.latest(word)) in ledger.here or new == word}
        kept = {word for word in kept if model.texts[word].state == "alive"}
        ledger.here = {word for word in kept if model.texts[word].kind != "lesson" or word in present} | ledger.read
        ledger.quoting = {word for word in quoting & ledger.quoting if word in ledger.here}
        ledger.must_send &= ledger.delivered & ledger.here
        ledger.theirs.clear()
        return True

    def lose_database(self):
        if not self.member.memory.has_bank(BANK):
            return False
        with self.member.stopped():
            self.member.home.database.unlink()
        self.member.recorder.catch_up()
        return True

    def restart(self):
        with self.member.stopped():
            pass

    # Sharing

    def connect(self, terms=None):
        self.note(terms := terms or self.chance.choice(["whole", "whole", "distilled"]))
        ledger, name = self.ledger, self.member.name
        if not ledger.shares:
            ledger.lineage = self.model.lineage
        if ledger.shares != terms:
            ledger.must_send &= ledger.delivered
        ledger.shares = terms
        link = Link(bank=BANK, server="team", remote_bank=BANK, author=name, since=self.member.memory.clock())
        self.member.sync.link(replace(link, distilled=terms == "distilled"))
        self.come_in_step()

    def connect_whole(self):
        self.connect("whole")

    def disconnect(self):
        if not self.ledger.shares:
            return False
        self.member.sync.unlink(BANK)
        self.ledger.shares = None
        self.ledger.must_send.clear()
        return True

    def push(self):
        ledger = self.ledger
        if not ledger.shares:
            return False
        self.come_in_step()
        if not ledger.knows(self.model.lineage):
            ledger.lineage = self.model.lineage
            ledger.must_send.clear()
        present = {word for word in self.present(self.member) if self.model.texts[word].owner == self.member.name}
        going = {word for word in present if ledger.goes(self.model.texts[word])}
        ledger.may_send |= going
        ledger.must_send |= going & ledger.here
        self.member.sync.push(BANK)
        self.come_in_step()
        return True

    def step(self):
        self.server.loss = 0.25
        self.member.sync.step(with_rules=self.chance.random() < 0.5)
        self.server.loss = 0

    def come_in_step(self):
        assert self.member.sync.flush(), self.member.sync.problems()
        ledger = self.ledger
        if ledger.shares:
            assert bool(self.member.sync.hindrances()) != ledger.knows(self.model.lineage)
            there = self.present(self.server)
            ledger.delivered |= there & ledger.may_send
            ledger.may_send |= there & self.model.own(self.member.name, "alive")
        if ledger.shares and ledger.knows(self.model.lineage):
            owed = ledger.must_send - ledger.dismissed  # A dismissed lesson is not distilled.
            assert not owed - there, f"The server lacks {owed - there}"

    def back_up_server(self):
        with self.server.stopped():
            shutil.copytree(self.server.home.root, copy := self.server.folder / str(len(self.log)))
        self.server_backups.append((copy, self.model.lineage))

    def roll_back_server(self):
        if not self.server_backups:
            return False
        copy, self.model.lineage = self.chance.choice(self.server_backups)
        self.note(copy.name)
        self.server.replace_by(copy)
        return True

    def empty_server(self):
        self.server.replace_by(None)
        self.model.lineage = (f"server {len(self.log)}",)

    def delete_server_bank(self):
        if not self.server.memory.has_bank(BANK):
            return False
        forgetting = self.server.memory.forgetting
        self.chance.choice([forgetting.delete_bank, forgetting.clear])(BANK)
        self.model.lineage = (*self.model.lineage, f"emptied {len(self.log)}")
        return True

    def erase_on_server(self):
        """Its author hears of it at once, since the erasure itself would be lost with the server's data."""
        self.come_in_step()
        whole = (one for one in self.server.memories() if one.author == self.member.name and not one.metadata)
        memory = self.pick([one for one in whole if set(words_in(one.text)) <= self.ledger.here])
        if not (memory and self.ledger.shares and self.ledger.knows(self.model.lineage)):
            return False
        self.end([memory], "erased")
        self.server.memory.forget(BANK, memory.id)
        self.come_in_step()
        return True

    # Checks

    def present(self, site):
        return {word for one in (*site.memories(), *site.rules()) for word in words_in(one.text)}

    def check_sending(self, name, body):
        """It runs inside the product, which would take an exception for an outage."""
        ledger = self.model.of[name]
        if not (ledger.shares and ledger.knows(self.model.lineage)):
            self.leaks.append(f"{name} wrote to a server that they have not agreed to")
        if unasked := set(words_in(body)) - ledger.may_send:
            self.leaks.append(f"{name} sent {unasked}")

    def check(self, member):
        model, ledger, name = self.model, self.model.of[member.name], member.name
        assert not self.leaks, self.leaks
        memories, rules = member.memories(), member.rules()
        stored = Counter(word for one in memories if "distilled" not in one.metadata for word in words_in(one.text))
        assert max(stored.values(), default=0) <= 1, f"{name} has {stored.most_common(1)} twice"
        present = self.present(member)
        # A lesson that its author dismisses is no longer distilled.
        theirs = ledger.theirs.difference(model.may_vanish(present), *(one.dismissed for one in model.of.values()))
        lost = (ledger.here | theirs) - present
        assert not lost, f"{name} has lost {lost}"
        assert ledger.quoting <= {word for one in rules for word in words_in(one.text)}, f"{name} has lost a rule"
        taught = {word for one in member.memory.rulebook.lessons([BANK]) for word in words_in(one.text)}
        assert not taught & ledger.dismissed, f"{name} is taught {taught & ledger.dismissed} again"
        gone = model.own(name, "forgotten", "erased", "edited", "paused", "left")
        self.check_nowhere(member, gone)
        for path, held, _ in self.backups[name]:
            held -= gone - model.own(name, "edited") if member.home.root in path.parents else set()
        ledger.theirs |= {
            word
            for word in present
            if model.texts[word].owner != name and model.texts[word].state == "alive" and word not in ledger.hidden
        }

    def check_nowhere(self, site, words):
        found = {word: file for word, file in site.words_on_disk().items() if word in words}
        assert not found, f"{site.folder.name} still has {found}"

    def finish(self):
        """Everybody shares everything. Then all that is left is everywhere, and all that was erased is nowhere."""
        for member in self.members:
            self.do("come_in_step", member)
        for member in self.members:
            ledger = self.model.of[member.name]
            if not (ledger.shares and ledger.knows(self.model.lineage)):
                self.do("connect_whole", member)
                self.do("push", member)
        for member in self.members * 2:
            self.do("come_in_step", member)
        for site in (self.server, *self.members):
            self.check_nowhere(site, self.model.team_must_lose)
        for member, other in zip(self.members, self.members[::-1], strict=True):
            ledger, theirs = self.model.of[member.name], self.model.of[other.name]
            owed = theirs.must_send - theirs.dismissed - ledger.hidden - self.present(member)
            assert ledger.has_emptied or not owed, f"{member.name} lacks {owed}"
