"""Hindsight and Backstory on the same questions, one after the other, each timed by its client."""

import json
import os
import statistics
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks import sets
from benchmarks.timing import Timed
from tests.postgres import free_port
from tests.world import eventually

COMMON = {
    "HOST": "127.0.0.1",
    "LLM_PROVIDER": "none",
    "EMBEDDINGS_PROVIDER": "onnx",
    "EMBEDDINGS_ONNX_MODEL_ID": "Xenova/all-MiniLM-L6-v2",
    "EMBEDDINGS_ONNX_QUERY_PREFIX": "",
    "EMBEDDINGS_ONNX_PASSAGE_PREFIX": "",
}
FAST = {"RERANKER_PROVIDER": "rrf", "ENABLE_GRAPH_RETRIEVAL": "false"}
CROSS_ENCODER = {"RERANKER_PROVIDER": "local", "RERANKER_LOCAL_MODEL": "cross-encoder/ms-marco-MiniLM-L6-v2"}
QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "FASTMCP_CHECK_FOR_UPDATES": "off", "DO_NOT_TRACK": "1"}
# The cross-encoder takes seconds a question.
SAMPLE_EVERY = 12


def run(options, folder):
    if not (options.hindsight and options.postgres):
        print("Skipped: it needs --hindsight and --postgres.")
        return
    locomo = sets.read(options.data / "locomo.json")
    questions = [(bank, question) for bank in locomo["banks"] for question in bank["questions"]]
    sample = questions[::SAMPLE_EVERY]
    with closing(Timed(folder / "peer", {}).wired()) as world:
        memory = world.daemon
        for bank in locomo["banks"]:
            sets.retain_locomo(memory, bank)
        world.run("wait")

        def ours(bank, query):
            return [hit.memory.text for hit in memory.recall(bank, query, max_tokens=sets.LOCOMO_TOKENS).hits]

        report("Backstory", ours, questions)
        report("Backstory", ours, sample)
    with hindsight(options, FAST) as post:
        for name, thread in [(bank["id"], thread) for bank in locomo["banks"] for thread in bank["threads"]]:
            items = [
                {"content": f"{turn['speaker']}: {turn['text']}", "timestamp": thread["at"]} for turn in thread["turns"]
            ]
            post(f"{name}/memories", {"items": items})
        report("Hindsight, fast mode", theirs(post), questions)
    with hindsight(options, CROSS_ENCODER) as post:
        report("Hindsight, cross-encoder", theirs(post), sample)


def theirs(post):
    def recall(bank, query):
        reply = post(f"{bank}/memories/recall", {"query": query, "max_tokens": sets.LOCOMO_TOKENS, "budget": "mid"})
        return [result["text"] for result in reply["results"]]

    return recall


def report(name, recall, questions):
    shares, taken = [], []
    for bank, question in questions:
        began = time.perf_counter()
        texts = recall(bank["id"], question["query"])
        taken.append((time.perf_counter() - began) * 1000)
        turns = sets.locomo_turns(bank)
        shares.append(sets.evidence_recall([turns[turn] for turn in question["evidence"]], texts))
    figures = f"evidence recall {statistics.mean(shares):.3f}, p50 {statistics.median(taken):.1f} ms"
    print(f"{name}, {len(questions)} questions: {figures}", flush=True)


@contextmanager
def hindsight(options, mode):
    port = free_port()
    chosen = COMMON | mode | {"PORT": str(port), "DATABASE_URL": options.postgres}
    environment = os.environ | QUIET | {f"HINDSIGHT_API_{name}": value for name, value in chosen.items()}

    def is_up():
        assert server.poll() is None, "Hindsight ended. Run it by hand to see why."
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health"):
            return True
        return False

    def post(path, body):
        url = f"http://127.0.0.1:{port}/v1/default/banks/{path}"
        with build_opener(ProxyHandler({})).open(
            Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        ) as reply:
            return json.load(reply)

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([options.hindsight], env=environment, cwd=environment["HOME"], **quiet) as server:
        try:
            eventually(is_up, 180)
            yield post
        finally:
            server.terminate()
