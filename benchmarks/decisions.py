"""Whether an agent is given the whole of an earlier decision, unasked and through MCP's `recall`."""

import json
import runpy
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from functools import partial

from backstory.daemon import tools
from backstory.service.local import LocalService
from benchmarks.replay import replaying, write_the_code


def run(options, folder):
    paths = [one for one in sorted(options.data.glob("decisions/*.json")) if options.history in (None, one.stem)]
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(measured, options.data, folder), paths))
    report(options.data, {path.stem: pairs for path, pairs in zip(paths, results, strict=True)})


def report(data, results):
    figures = runpy.run_path(str(data / "decisions.py"))["figures"]
    for name, pairs in (results | {"All": [pair for some in results.values() for pair in some]}).items():
        print(f"{name} ({len(pairs)}): " + ", ".join(f"{what} {value}" for what, value in figures(pairs).items()))


def measured(data, folder, path):
    """Returns each case with what it was given, which is also left in the folder, to be read."""
    with replaying(data / "histories" / path.name, folder) as replay:
        replay.store()
        pairs = of(replay, json.loads(path.read_bytes()))
    given = json.dumps([one for _, one in pairs], indent=1)
    (folder / f"{path.stem}.decisions.json").write_text(given, encoding="utf-8")
    return pairs


def of(replay, cases):
    write_the_code(replay.history, replay.desk.project)
    replay.now += timedelta(days=1)
    return [(case, asked(replay.desk, case["prompt"])) for case in cases]


def asked(desk, prompt):
    talk, service = desk.conversation(), LocalService(desk.memory, desk.agents)
    agents_tools = tools.Tools(service, lambda _: tools.Reach([desk.project.name], folder=str(desk.project)))
    return {"briefing": desk.start(talk), "block": desk.prompt(prompt, talk), "recall": agents_tools.recall(prompt)}
