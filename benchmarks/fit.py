"""Fits the weights of passages, exchanges, silence and quotations, and rewrites `memory/search/weights.py`.

    python -m benchmarks.fit EVAL_FOLDER

It then scores each real history with weights that were fitted without it. The project that `sets.CHECK_PROJECT` names
is never read here.
"""

import argparse
import runpy
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from backstory.memory.search import pipeline, quotes, ranking, weights
from benchmarks import decisions, histories, learning, sets
from benchmarks.replay import Replay, replaying
from benchmarks.softmax import Example, fitted
from benchmarks.workbench import situation, workbench

# Chosen, where the sets say too little: a later memory, an exact match, a note and this branch win a close call.
FIXED_FOR_PASSAGES = {"standing": 1.0, "note": 1.5, "recency": 0.3, "keyword": 1.0, "deep in a request": -2.0}
FIXED_FOR_EXCHANGES = {"this branch": 0.5}
# Chosen too. The histories come without their commits, and narration reads badly even where it has the words.
FIXED_FOR_QUOTES = {"a commit's subject alone": -1.5, "announces": -1.0, "noise": -0.6}
PASSAGE_RIDGE, EXCHANGE_RIDGE, QUOTE_RIDGE = 3, 6, 5
# How much each kind of example counts. A first prompt that needs nothing is still about the project, and one that is
# about something else is the surest case for silence that there is.
LOCOMO, INVENTED, QUESTION, CAUSE = 1, 2, 2.5, 5
HELPS, FIRST_PROMPT, ANSWERABLE, OFF_TOPIC, DECISION = 1, 0.4, 0.6, 14, 2


@contextmanager
def results_of(module, name):
    results, function = [], getattr(module, name)
    with patch.object(module, name, lambda *given, **more: results.append(function(*given, **more)) or results[-1]):
        yield results


def passage_examples(memory, bank, query, asker, wanted, weight):
    """`wanted` has a test of a passage's text for each thing that should come back."""
    with results_of(ranking, "rank") as ranked:
        memory.recall(bank, query, situation=asker)
    masks = [np.array(list(map(test, ranked[0].pool.texts))) for test in wanted]
    return [Example(ranked[0].signals, mask, weight / len(masks)) for mask in masks if mask.any()]


def exchange_example(found, wanted, weight):
    """The last row is silence, which is wanted if no exchange is."""
    signals = {name: np.append(values, 0) for name, values in found.signals.items()}
    signals |= {name: np.append(np.zeros(len(wanted)), value) for name, value in found.of_silence.items()}
    return Example(signals, np.append(wanted, not wanted.any()), weight)


def prompt_examples(ask, wanted, weight):
    with results_of(pipeline, "shortlist") as results:
        ask()
    for found in filter(None, results):
        pool = found.ranked.pool
        right = pool.entries["exchange"][[any(test(text) for test in wanted) for text in pool.texts]]
        if (mask := np.isin(found.heads["number"], right)).any() or not wanted:
            yield exchange_example(found, mask, weight * (ANSWERABLE if wanted else OFF_TOPIC / 2))


def tests_for(probe):
    return [partial(sets.has_any, strings=strings) for strings in probe["expect"]]


def of_invented_sets(data, folder, for_passages):
    locomo, examples = sets.read(data / "locomo.json"), []
    with workbench(folder) as bench:
        for project in sets.fitting_projects(data):
            bench.stock_project(project)
            for probe in project["probes"] if for_passages else ():
                asked = (project["project"], probe["prompt"], situation(project))
                examples += passage_examples(bench.engine, *asked, tests_for(probe), INVENTED)
            usual = [(probe, None) for probe in project["probes"]]
            for probe, bank in () if for_passages else [*usual, *bench.in_banks_of_five(project)]:
                ask = partial(bench.injection, project, probe, bank)
                examples += prompt_examples(ask, tests_for(probe), 0.5 if bank else 1)
        bench.stock_locomo(locomo)
        bench.stock_locomo(causes := sets.causes(for_fitting=True))
        for bank in [*locomo["banks"], *causes["banks"]] if for_passages else ():
            turns, asker = sets.locomo_turns(bank), situation({"now": bank["threads"][-1]["at"]})
            for question in bank["questions"]:
                wanted = [partial(sets.has_any, strings=[turns[one].strip()[:80]]) for one in question["evidence"]]
                weight = CAUSE if question["kind"] == "cause" else LOCOMO
                examples += passage_examples(bench.engine, bank["id"], question["query"], asker, wanted, weight)
    return examples


def is_part_of(turn, text):
    return len(text) > 25 and text in turn


def of_questions(folder, path):
    with replaying(path, folder) as replay:
        replay.store()
        return [
            example
            for case in histories.questions(replay)
            for example in passage_examples(
                *(replay.desk.memory, replay.name, case["prompt"], None),
                *([partial(is_part_of, turn) for turn in case["evidence"]], QUESTION),
            )
        ]


class Labelling(Replay):
    def __init__(self, *given):
        super().__init__(*given)
        self.examples, self._opened_at = [], {}

    def ask(self, turn, transcript):
        self._opened_at[turn["id"]] = (transcript.id, self.now)
        with results_of(pipeline, "shortlist") as results:
            block = super().ask(turn, transcript)
        for found in filter(None, results):
            heads = {
                one.number: (one.document, one.said_at)
                for one in self.desk.memory.numbered(found.heads["number"].tolist())
            }
            for labels in (turn["helps"], turn["matters"]):
                right = [self._opened_at[one] for one in labels]
                if (mask := np.array([heads[one] in right for one in found.heads["number"].tolist()])).any():
                    self.examples.append(exchange_example(found, mask, HELPS))
            if not turn["helps"]:
                self.examples.append(exchange_example(found, mask, HELPS if transcript.path.exists() else FIRST_PROMPT))
        return block


def of_prompts(data, folder, path):
    with replaying(path, folder, Labelling) as replay:
        replay.run(with_calls=False)
        for case in histories.questions(replay):
            wanted = [partial(is_part_of, turn) for turn in case["evidence"]]
            replay.examples += prompt_examples(partial(replay.desk.prompt, case["prompt"]), wanted, 0.75)
        for prompt, tests in decisions_in(data, path):
            for test in tests:
                replay.examples += prompt_examples(partial(replay.desk.prompt, prompt), [test], DECISION / len(tests))
        for probe in (probe for project in sets.fitting_projects(data) for probe in project["probes"]):
            if not probe["expect"]:
                replay.examples += prompt_examples(partial(replay.desk.prompt, probe["prompt"]), [], 0.25)
        return replay.examples


def decisions_in(data, path):
    """Each prompt, with a test of a text for each fact that it needs."""
    holds, file = runpy.run_path(str(data / "decisions.py"))["holds"], data / "decisions" / path.name
    cases = sets.read(file) if file.exists() else []
    return [(case["prompt"], [partial(holds, phrases=group) for group in case["needs"]]) for case in cases]


def of_decisions(data, folder, path):
    examples = []
    with replaying(path, folder) as replay:
        replay.store()
        for prompt, tests in decisions_in(data, path):
            with results_of(quotes, "weighed") as results:
                replay.desk.prompt(prompt)
            for found in filter(None, results[:1]):
                texts = [found.ranked.pool.texts[place][start:end] for place, start, end in found.spans]
                masks = (np.array(list(map(test, texts))) for test in tests)
                examples += [Example(found.signals, mask, 1) for mask in masks if mask.any()]
    return examples


def in_parallel(function, *arguments):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, *arguments))


def without_each(invented, real, fixed, ridge):
    """Fitted without each real history in turn, and last on all of them."""
    folds = [[some for place, some in enumerate(real) if place != left_out] for left_out in range(len(real) + 1)]
    return [fitted([*invented, *(one for some in fold for one in some)], fixed, ridge) for fold in folds]


def use(passage, both):
    weights.PASSAGE = passage
    weights.EXCHANGE, weights.SILENCE = (
        {name: both[name] for name in table} for table in (weights.EXCHANGE, weights.SILENCE)
    )


def held_out(data, folder, path, passage, both, quote):
    use(passage, both)
    weights.QUOTE, cases = quote, data / "decisions" / path.name
    asked = decisions.measured(data, folder, cases) if cases.exists() else []
    return histories.measured(folder, path), asked, learning.with_replies(data, folder, path)


def rewritten():
    tables = [
        f"{name}: dict[str, float] = {{\n"
        + "".join(f'    "{key}": {value},\n' for key, value in getattr(weights, name).items())
        + "}\n"
        for name in ("PASSAGE", "EXCHANGE", "SILENCE", "QUOTE")
    ]
    return "\n".join(['"""Written by `python -m benchmarks.fit`. Each adds to the log of the odds."""\n', *tables])


def main(data, folder):
    paths = histories.paths(data)
    real = in_parallel(partial(of_questions, folder), paths)
    passage = without_each(of_invented_sets(data, folder, True), real, FIXED_FOR_PASSAGES, PASSAGE_RIDGE)
    weights.PASSAGE = passage[-1]
    real = in_parallel(partial(of_prompts, data, folder), paths)
    both = without_each(of_invented_sets(data, folder, False), real, FIXED_FOR_EXCHANGES, EXCHANGE_RIDGE)
    use(passage[-1], both[-1])
    quote = without_each([], in_parallel(partial(of_decisions, data, folder), paths), FIXED_FOR_QUOTES, QUOTE_RIDGE)
    weights.QUOTE = quote[-1]
    Path(weights.__file__).write_text(rewritten(), encoding="utf-8")
    print("Each history with weights fitted on the others:")
    results = in_parallel(partial(held_out, data, folder), paths, passage, both, quote)
    replays, asked, with_a_model = zip(*results, strict=True)
    histories.report(data, replays)
    decisions.report(data, {path.stem: pairs for path, pairs in zip(paths, asked, strict=True) if pairs})
    print("And with a model's recorded replies:")
    learning.report(data, with_a_model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="Stock this folder, and use it again next time.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(options.data, options.keep or Path(temporary))
