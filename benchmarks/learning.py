"""The real histories with a model: a small real one, or replies that a capable model wrote to the same prompts."""

import json
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial

from backstory.core.settings import LlmSettings
from backstory.core.standings import Standing
from backstory.text.passages import count_tokens
from benchmarks import decisions, habits, histories
from benchmarks.replay import Replay, replaying
from benchmarks.replies import Replies
from tests.mock_providers import MockProviders
from tests.ollama import ollama

# These are imported and then read newest first, as after `setup`. The others are read as each conversation ends.
READ_AFTERWARDS = ("swarm", "cipher")


class Learning(Replay):
    def learn_by(self, chosen, *, afterwards):
        worker = self.desk.memory.worker
        if afterwards:
            self.store()
        worker.use(LlmSettings(daily_tokens=10**9, timeout_seconds=600, **chosen))
        # The replay's clock jumps, and in the background the model would be shown half a conversation.
        worker._possible = partial(_only_in, threading.current_thread(), worker._possible)
        if afterwards:
            worker.learn_history([self.name])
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
        _report(options, list(pool.map(partial(_with_replies, options, folder), _paths(options))))


def small(options, folder):
    """The first ten conversations of each history, without the model and with it."""
    with ollama(options.model) as url:
        for chosen in ({}, {"provider": "ollama", "model": "small", "base_url": url}):
            print("With the model:" if chosen else "Without:", flush=True)
            _report(options, [_measured(options.data, folder, path, chosen, 10) for path in _paths(options)])


def _paths(options):
    return [path for path in histories.paths(options.data) if options.history in (None, path.stem)]


def _with_replies(options, folder, path):
    replies = Replies(path.stem, folder / "tray" / path.stem if options.recording else None)
    with closing(MockProviders(counts_tokens=False)) as providers:
        providers.answer = replies.answer
        *results, counts = _measured(options.data, folder, path, {"provider": "openai", "base_url": providers.url})
    return *results, counts + Counter({"prompts with no reply": replies.missing})


def _measured(data, folder, path, chosen, first=None):
    with replaying(path, folder, Learning) as replay:
        memory, afterwards = replay.desk.memory, path.stem in READ_AFTERWARDS and not first
        replay.history["conversations"] = replay.history["conversations"][:first]
        replay.learn_by(chosen, afterwards=afterwards)
        turns = (turn for one in replay.history["conversations"] for turn in one["turns"])
        counts = Counter({"message tokens": sum(count_tokens(turn["text"]) for turn in turns)})
        for row in memory.meter.usage(3650):
            figures = {"calls": row.calls, "tokens in": row.input_tokens, "tokens out": row.output_tokens}
            counts.update({f"{row.purpose}, {name}": number for name, number in figures.items()})
        drawn = (one for one in memory.list_memories(replay.name, limit=10**6).items if one.quote)
        counts.update("standing" if Standing.of(one) else one.form or one.kind for one in drawn)
        counts.update(habits.found_in(replay, path.stem))
        given = folder / f"{path.stem}-with-a-model.given.json"
        replayed = None if afterwards else histories.result_of(replay, path, given)
        cases = data / "decisions" / path.name
        asked = decisions.of(replay, json.loads(cases.read_bytes())) if cases.exists() and not first else []
        return path.stem, replayed, asked, counts


def _only_in(thread, kinds_of_job):
    return kinds_of_job() if threading.current_thread() is thread else []


def _report(options, results):
    if replayed := [one for _, one, *_ in results if one]:
        histories.report(options.data, replayed)
    if asked := {name: pairs for name, _, pairs, _ in results if pairs}:
        decisions.report(options.data, asked)
    print(dict(sum((counts for *_, counts in results), Counter())))
