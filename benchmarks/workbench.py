"""An engine in a temporary home, stocked with the evaluation sets."""

from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from backstory import Situation
from backstory.companion.companion import Companion
from backstory.engine.engine import owning
from backstory.home import Home
from benchmarks import filler, sets


class Workbench:
    def __init__(self, folder, engine):
        self.folder, self.engine = folder, engine
        self.companion = Companion(Home(folder / "data"), engine)
        self._stocked = {bank.name for bank in engine.banks()}

    def stock_project(self, project):
        """Through the transcript reader, into the bank of its name."""
        folder = self.folder / project["project"]
        if project["project"] not in self._stocked:
            folder.mkdir()
            paths = sets.write_transcripts(project, self.folder, folder)
            self.companion.import_transcripts("claude-code", paths, {})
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

    def injections(self, project, **variables):
        folder, now = str(self.folder / project["project"]), situation(project).now
        return [
            self.companion.context(folder, probe["prompt"], {"TZ": "UTC", **variables}, now, None).text
            for probe in project["probes"]
        ]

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
