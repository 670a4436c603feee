"""An engine in a temporary home, stocked with the evaluation sets."""

import random
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path

from backstory import Situation, Turn
from backstory.core.home import Home
from backstory.memory.engine import owning
from backstory.service.agents import Agents
from benchmarks import filler, sets


class Workbench:
    def __init__(self, folder, engine):
        self.folder, self.engine = folder, engine
        self._stocked = {bank.name for bank in engine.banks()}

    @cached_property
    def agents(self):
        """Not on PostgreSQL, which follows no transcripts."""
        return Agents(self.engine)

    def stock_project(self, project):
        """Through the transcript reader, into the bank of its name."""
        folder = self.folder / project["project"]
        if project["project"] not in self._stocked:
            folder.mkdir()
            paths = sets.write_transcripts(project, self.folder, folder)
            self.agents.recorder.import_transcripts("claude-code", paths, {})
            self.engine.embedding.wait(None)

    def stock_locomo(self, locomo):
        for bank in locomo["banks"]:
            if bank["id"] not in self._stocked:
                sets.retain_locomo(self.engine, bank)
        self.engine.embedding.wait(None)

    def stock_filler(self, bank, locomo, size):
        if bank not in self._stocked:
            for turns in filler.conversations(locomo, size // filler.TURNS):
                self.engine.retain(bank, turns)
        self.engine.embedding.wait(None)

    def in_banks_of_five(self, project):
        """Probes, each with a bank of one memory that it wants and four others. Silent ones borrow those banks."""
        chance, name = random.Random(1), project["project"]
        said = [memory for memory in self.engine.list_memories(name, limit=10_000).items if memory.kind == "message"]
        pairs = []
        for place, probe in enumerate(project["probes"]):
            right = [memory for memory in said if probe["expect"] and sets.has_any(memory.text, probe["expect"][0])]
            if right:
                bank, chosen = f"{name}-five-{place}", [right[-1], *chance.sample(said, 4)]
                for memory in chosen if bank not in self._stocked else ():
                    self.engine.retain(bank, [Turn(speaker=memory.speaker, text=memory.text, at=memory.said_at)])
                pairs.append((probe | {"expect": probe["expect"][:1], "stale": []}, bank))
        return pairs + [(probe, chance.choice(pairs)[1]) for probe in project["probes"] if not probe["expect"]]

    def injection(self, project, probe, bank=None):
        """By the path that the prompt hook takes."""
        folder, now = str(self.folder / project["project"]), situation(project).now
        return self.agents.context(folder, probe["prompt"], {"TZ": "UTC"}, now, bank).text

    def injections(self, project):
        return [self.injection(project, probe) for probe in project["probes"]]

    def evidence_recalls(self, locomo, **options):
        """For each question: its kind, and the share of its evidence that came back."""
        for bank in locomo["banks"]:
            turns = sets.locomo_turns(bank)
            for question in bank["questions"]:
                found = self.engine.recall(bank["id"], question["query"], max_tokens=sets.LOCOMO_TOKENS, **options)
                evidence = [turns[turn] for turn in question["evidence"]]
                yield (
                    question["kind"],
                    sets.evidence_recall(evidence, [hit.memory.text for hit in found.hits]),
                )


def situation(project):
    return Situation(now=datetime.fromisoformat(project["now"]), zone="UTC")


@contextmanager
def workbench(folder):
    """A folder that was used before keeps its stock."""
    with owning(Home(Path(folder, "data"))) as engine:
        yield Workbench(Path(folder), engine)
