"""Fits the weights of ranking and of the gate, and rewrites `engine/recall/weights.py`.

    python -m benchmarks.fit EVAL_FOLDER

The project that `sets.CHECK_PROJECT` names is never read here.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from backstory import Filter, Situation
from backstory.engine.recall import gate, weights
from backstory.engine.recall.query import understand
from backstory.engine.recall.ranking import rank
from backstory.engine.recall.shelf import Shelf
from backstory.engine.recall.stopwatch import Stopwatch
from backstory.text import cues
from benchmarks import sets
from benchmarks.workbench import situation, workbench

FILLER = 10_000
# Chosen, as the sets leave them near zero: a later memory, an exact match and a note should win a close call.
FIXED = {"standing": 1.0, "note": 1.5, "recency": 0.3, "keyword": 1.0, "late": 1.0}
RIDGE, TASK_SCALE, CODING_WEIGHT = 0.1, 0.5, 2
GATE_RIDGE = 0.05
KEYWORD_GATE = ("three rarest terms", "about us", "textbook question", "memories", "constant")
GATE = ("meaning", "best word", "on topic", *KEYWORD_GATE)


@dataclass
class Case:
    banks: list
    prompt: str
    situation: Situation
    wanted: list  # For each thing that should come back, the strings that show it. None: stay silent.
    weight: float = 1


def ranked(engine, case, embedder):
    def run(indexes):
        shelf = Shelf(indexes, Filter(), case.situation)
        with engine.database.reading() as db:
            query = understand(case.prompt, case.situation, shelf, embedder)
            return rank(db, shelf, query, "mid", Stopwatch()), shelf.size

    return engine.search(case.banks, run)


def coding_cases(project, *more_banks):
    name = project["project"]
    return [
        Case([name, *more_banks], probe["prompt"], situation(project), probe["expect"], CODING_WEIGHT)
        for probe in project["probes"]
    ]


def locomo_cases(locomo):
    for bank in locomo["banks"]:
        turns, now = sets.locomo_turns(bank), situation({"now": bank["threads"][-1]["at"]})
        for question in bank["questions"]:
            wanted = [[turns[turn].strip()[:80]] for turn in question["evidence"]]
            yield Case([bank["id"]], question["query"], now, wanted)


def tiny_cases(bench, project):
    pairs = bench.in_banks_of_five(project)
    return [Case([bank], probe["prompt"], situation(project), probe["expect"]) for probe, bank in pairs]


def labelled(found, wanted):
    masks = [np.array([sets.has_any(text, strings) for text in found.pool.texts]) for strings in wanted]
    return [mask for mask in masks if mask.any()]


def ranking_examples(engine, cases):
    for case in cases:
        found, _ = ranked(engine, case, engine.embedding.embedder)
        if masks := labelled(found, case.wanted):
            yield case, found.signals, not cues.is_question(found.query.text), masks


def fit_ranking(examples):
    """Newton's method on the chance that a softmax over the pool picks each wanted memory."""
    names = [name for name in examples[0][1] if name not in FIXED]
    tables = []
    for case, signals, is_task, masks in examples:
        table = np.column_stack([signals[name] for name in names]).astype(float)
        fixed = sum(signals[name] * weight for name, weight in FIXED.items())
        tables.append((np.hstack([table, table * TASK_SCALE * is_task]), fixed, masks, case.weight))
    fitted = np.zeros(2 * len(names))
    for _ in range(25):
        slope, curve = RIDGE * fitted, RIDGE * np.eye(len(fitted))
        for table, fixed, masks, weight in tables:
            odds = np.exp((scores := table @ fitted + fixed) - scores.max()) + 1e-300
            chances = odds / odds.sum()
            target = np.mean([odds * mask / (odds @ mask) for mask in masks], axis=0)
            centred = table - chances @ table
            slope += weight * (chances - target) @ table
            curve += weight * (centred.T * chances) @ centred
        fitted -= 0.5 * np.linalg.solve(curve, slope)
    asked, more = np.split(fitted, 2)
    pairs = zip(names, asked, asked + TASK_SCALE * more, strict=True)
    return {name: (round(float(one), 2), round(float(other), 2)) for name, one, other in pairs} | {
        name: (weight, weight) for name, weight in FIXED.items()
    }


def gate_examples(engine, cases, embedder):
    """Leaves out what the gate is not asked: small talk, questions about a time, and what ranking missed."""
    for case in cases:
        found, size = ranked(engine, case, embedder)
        if found is None or cues.is_small_talk(case.prompt) or found.query.looks_back:
            continue
        order = gate.candidates(found)
        reached = any(mask[order[: gate.MOST_SHOWN]].any() for mask in labelled(found, case.wanted))
        if order and (reached or not case.wanted):
            yield case, gate.measures(found, size, order[: gate.JUDGED])


def fit_gate(examples, names):
    """Logistic regression, in which the prompts that want silence count as much as the others."""
    table = np.array([[measured[name] for name in names] for _, measured in examples])
    wanted = np.array([bool(case.wanted) for case, _ in examples])
    shares = np.where(wanted, 0.5 / wanted.mean(), 0.5 / (1 - wanted.mean()))
    fitted = np.zeros(len(names))
    for _ in range(25):
        chances = 1 / (1 + np.exp(-table @ fitted))
        curve = (table.T * shares * chances * (1 - chances)) @ table + GATE_RIDGE * np.eye(len(names))
        fitted -= np.linalg.solve(curve, (shares * (chances - wanted)) @ table + GATE_RIDGE * fitted)
    return {name: round(float(weight), 2) for name, weight in zip(names, fitted, strict=True)}


def gate_cases(bench, projects):
    return [
        case
        for project in projects
        for case in (*coding_cases(project), *coding_cases(project, "filler"), *tiny_cases(bench, project))
    ]


def rewritten():
    tables = [
        f"{name}: dict[str, {kind}] = {{\n"
        + "".join(f'    "{key}": {value},\n' for key, value in getattr(weights, name).items())
        + "}\n"
        for name, kind in (("RANKING", "tuple[float, float]"), ("GATE", "float"), ("KEYWORD_GATE", "float"))
    ]
    heading = '"""Written by `benchmarks/fit.py`. A ranking signal has a weight for questions and one for tasks."""\n'
    return "\n".join([heading, *tables])


def main(data, folder):
    locomo, projects = sets.read(data / "locomo.json"), sets.fitting_projects(data)
    with workbench(folder) as bench:
        engine = bench.engine
        for project in projects:
            bench.stock_project(project)
        bench.stock_locomo(locomo)
        bench.stock_filler("filler", locomo, FILLER)
        cases = [*locomo_cases(locomo), *(case for project in projects for case in coding_cases(project))]
        # Two of the signals depend on the ranking itself.
        for _ in range(2):
            weights.RANKING = fit_ranking(list(ranking_examples(engine, cases)))
        cases = gate_cases(bench, projects)
        weights.GATE = fit_gate(list(gate_examples(engine, cases, engine.embedding.embedder)), GATE)
        weights.KEYWORD_GATE = fit_gate(list(gate_examples(engine, cases, None)), KEYWORD_GATE)
    Path(weights.__file__).write_text(rewritten(), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="Stock this folder, and use it again next time.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(options.data, options.keep or temporary)
