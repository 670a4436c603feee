"""The real histories with a model: a small real one, or replies that a capable model wrote to the same prompts."""

import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial

from backstory.core.settings import LlmSettings
from backstory.core.standings import Standing
from backstory.text.passages import count_tokens
from benchmarks import decisions, habits, histories, sets
from benchmarks.replay import Replay, replaying
from benchmarks.replies import Replies
from tests.mock_providers import MockProviders
from tests.ollama import ollama

# These are imported and then read newest first, as after `setup`. The others are read as each conversation ends.
READ_AFTERWARDS = ("swarm", "cipher")


class Learning(Replay):
    def use(self, chosen):
        worker = self.desk.memory.worker
        worker.use(LlmSettings(daily_tokens=10**9, timeout_seconds=600, **chosen))
        # The replay's clock jumps, and in the background the model would be shown half a conversation.
        worker._possible = partial(_only_in, threading.current_thread(), worker._possible)

    def learn_by(self, chosen, *, afterwards):
        if afterwards:
            self.store()
        self.use(chosen)
        if afterwards:
            self.desk.memory.worker.learn_history([self.name])
            self.finished()
        else:
            self.run(with_calls=False)

    def finished(self):
        for _ in range(3):
            self.desk.memory.worker.try_again()
            self.desk.memory.worker.finish()
        self.desk.memory.embedding.wait(None)


def recorded(options, folder):
    with ProcessPoolExecutor() as pool:
        measure = partial(with_replies, options.data, folder, is_recording=options.recording)
        report(options.data, list(pool.map(measure, _paths(options))))


def small(options, folder):
    """Asks the decisions of a history before and after the model has read its latest ten conversations."""
    for path in (one for one in _paths(options) if (options.data / "decisions" / one.name).exists()):
        with ollama(options.model) as url, replaying(path, folder, Learning) as replay:
            replay.store()
            cases, worker = sets.read(options.data / "decisions" / path.name), replay.desk.memory.worker
            decisions.report(options.data, {"Before": decisions.of(replay, cases)})
            replay.use({"provider": "ollama", "model": "small", "base_url": url})
            worker.learn_history([replay.name])
            for _ in range(10):
                worker._work_once(["extract"])
            replay.desk.memory.embedding.wait(None)
            decisions.report(options.data, {"After": decisions.of(replay, cases)})
            print(dict(_counted(replay, path)), Counter(one.error for one in worker.listed(1000) if one.error))


def _paths(options):
    return [path for path in histories.paths(options.data) if options.history in (None, path.stem)]


def with_replies(data, folder, path, *, is_recording=False):
    replies = Replies(path.stem, folder / "tray" / path.stem if is_recording else None)
    with closing(MockProviders(counts_tokens=False)) as providers:
        providers.answer = replies.answer
        *results, counts = _measured(data, folder, path, {"provider": "openai", "base_url": providers.url})
    return *results, counts + Counter({"prompts with no reply": replies.missing})


def _measured(data, folder, path, chosen):
    with replaying(path, folder, Learning) as replay:
        replay.learn_by(chosen, afterwards=path.stem in READ_AFTERWARDS)
        counts, given = _counted(replay, path), folder / f"{path.stem}-with-a-model.given.json"
        replayed = None if path.stem in READ_AFTERWARDS else histories.result_of(replay, path, given)
        cases = data / "decisions" / path.name
        return path.stem, replayed, decisions.of(replay, sets.read(cases)) if cases.exists() else [], counts


def _counted(replay, path):
    memory, turns = replay.desk.memory, (turn for one in replay.history["conversations"] for turn in one["turns"])
    counts = Counter({"message tokens": sum(count_tokens(turn["text"]) for turn in turns)})
    for row in memory.meter.usage(3650):
        figures = {"calls": row.calls, "tokens in": row.input_tokens, "tokens out": row.output_tokens}
        counts.update({f"{row.purpose}, {name}": number for name, number in figures.items()})
    drawn = (one for one in memory.list_memories(replay.name, limit=10**6).items if one.quote)
    counts.update("standing" if Standing.of(one) else one.form or one.kind for one in drawn)
    return counts + habits.found_in(replay, path.stem)


def _only_in(thread, kinds_of_job):
    return kinds_of_job() if threading.current_thread() is thread else []


def report(data, results):
    if replayed := [one for _, one, *_ in results if one]:
        histories.report(data, replayed)
    if asked := {name: pairs for name, _, pairs, _ in results if pairs}:
        decisions.report(data, asked)
    print(dict(sum((counts for *_, counts in results), Counter())))
