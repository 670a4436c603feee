"""Answer accuracy on LoCoMo: a model reads the conversations, answers by `reflect`, and is judged by a model."""

import sys
from collections import defaultdict
from contextlib import closing
from statistics import mean

from backstory.core import settings
from backstory.core.home import Home
from backstory.memory.engine import LocalEngine
from backstory.memory.meter import Shape, quoted
from benchmarks import LLM_VARIABLES, sets

JUDGE = (
    "Decide whether the answer to the question is right. The evidence is what was really said, with the date on "
    "which it was said. Wording does not matter. An answer that is missing, or that the evidence contradicts, is wrong."
)


class Verdict(Shape):
    reason: str
    is_right: bool


def run(options, folder):
    if not (llm := settings.llm_from_variables(LLM_VARIABLES)) or not llm.provider:
        sys.exit("Set BACKSTORY_LLM_PROVIDER, BACKSTORY_LLM_API_KEY and BACKSTORY_LLM_DAILY_TOKENS.")
    home, verdicts = Home(folder / "answers"), defaultdict(list)
    with home.owned(), closing(LocalEngine(home, settings.DEFAULT_MODEL, llm)) as engine:
        for bank in sets.read(options.data / "locomo.json")["banks"]:
            learn(engine, bank)
            for question in bank["questions"][: options.questions]:
                is_right = judged(engine, bank, question, engine.reflect(bank["id"], question["query"]).text)
                for kind in ("all", question["kind"]):
                    verdicts[kind].append(float(is_right))
        tokens = sum(row.input_tokens + row.output_tokens for row in engine.meter.usage(2))
    accuracy = sets.shown({kind: mean(some) for kind, some in verdicts.items()})
    print(f"Answer accuracy on {len(verdicts['all'])} questions, for {tokens:,} tokens: {accuracy}")


def learn(engine, bank):
    if not engine.has_bank(bank["id"]):
        engine.profiles.change(bank["id"], retain_mission="Keep what people did, like and plan, and when.")
        sets.retain_locomo(engine, bank)
    engine.embedding.wait(None)
    engine.worker.finish()
    if engine.worker.problem:
        sys.exit(engine.worker.problem)


def judged(engine, bank, question, answer):
    evidence = [
        f"{thread['at'][:10]} {turn['speaker']}: {quoted(turn['text'])}"
        for thread in bank["threads"]
        for turn in thread["turns"]
        if turn["id"] in question["evidence"]
    ]
    case = "\n".join([f"Question: {quoted(question['query'])}", "Evidence:", *evidence, f"Answer: {quoted(answer)}"])
    return engine.meter.ask_for(Verdict, bank["id"], "judging", JUDGE, case, 1000)[0].is_right
