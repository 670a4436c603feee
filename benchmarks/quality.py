"""What comes back, and what each signal and search is worth."""

from collections import defaultdict
from statistics import mean
from unittest.mock import patch

from backstory.engine.recall import searches, weights
from benchmarks import sets
from benchmarks.workbench import workbench

SIGNALS = {
    "meaning": ("semantic", "exchange meaning", "conversation meaning"),
    "keywords": ("keyword", "rare terms"),
    "late interaction": ("late", "related words", "preceding words", "conversation words"),
    "neighbouring turns": ("exchange meaning", "preceding words", "was asked", "earlier turns", "later turns"),
    "the whole conversation": ("conversation words", "conversation meaning"),
    "likeness to the best": ("kindred",),
    "speaker": ("speaker",),
    "form": ("substance", "question", "rule", "names code", "action", "opening"),
    "recency": ("recency",),
}
# A search that is left out takes its own signals with it.
SEARCHES = {
    "semantic": (),
    "keyword": (),
    "graph": ("graph",),
    "time": ("says when", "in period", "near period", "looked back on", "outcome"),
}


def stocked(bench, data):
    locomo = sets.read(data / "locomo.json")
    projects = [*sets.fitting_projects(data), sets.check_project(data)]
    bench.stock_locomo(locomo)
    for project in projects:
        bench.stock_project(project)
    return locomo, projects


def run(options, folder):
    with workbench(folder) as bench:
        locomo, projects = stocked(bench, options.data)
        for choice in ({}, {"budget": "low"}, {"budget": "high"}, {"reranker": "rrf"}):
            by_kind = recalls_by_kind(bench, locomo, **choice)
            print(f"LoCoMo evidence recall {choice or ''}: " + sets.shown(by_kind))
        for project in projects:
            figures = sets.coding_figures(project["probes"], bench.injections(project))
            print(f"{project['project']}: {sets.shown(figures)}")
        five = bench.in_banks_of_five(projects[-1])
        probes = [probe for probe, _ in five]
        figures = sets.coding_figures(probes, [bench.injection(projects[-1], *pair) for pair in five])
        print(f"{projects[-1]['project']} in banks of five: {sets.shown(figures)}")


def recalls_by_kind(bench, locomo, **choice):
    by_kind = defaultdict(list)
    for kind, share in bench.evidence_recalls(locomo, **choice):
        by_kind["all"].append(share)
        by_kind[kind].append(share)
    return {kind: mean(shares) for kind, shares in by_kind.items()}


def ablate(options, folder):
    """Weights are not fitted again, and the gate's own stay."""
    with workbench(folder) as bench:
        locomo, projects = stocked(bench, options.data)
        probes = [probe for project in projects for probe in project["probes"]]

        def report(name, signals):
            with patch.dict(weights.RANKING, dict.fromkeys(signals, (0, 0))):
                recalls = recalls_by_kind(bench, locomo)
                injections = [text for project in projects for text in bench.injections(project)]
            hit = sets.coding_figures(probes, injections)["hit"]
            multi_hop = next(share for kind, share in recalls.items() if "multi" in kind)
            print(f"| {name} | {recalls['all']:.3f} | {multi_hop:.3f} | {hit:.3f} |", flush=True)

        print("| Without | LoCoMo | Its multi-hop questions | Coding hit |\n|---|---|---|---|")
        report("nothing", ())
        for search, signals in SEARCHES.items():
            with patch.object(searches, search, return_value=[]):
                report(f"{search} search", signals)
        for name, signals in SIGNALS.items():
            report(name, signals)
