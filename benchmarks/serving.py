"""The server under load, its web page, and PostgreSQL."""

import itertools
import json
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from sqlalchemy import select

from backstory.core.home import Home
from backstory.core.settings import DEFAULT_MODEL
from backstory.memory.engine import shared_memory
from backstory.storage import tables
from backstory.storage.postgres import Postgres as PostgresDatabase
from backstory.storage.sqlite.database import SqliteFile
from backstory.sync.sharing import ROUND_SECONDS
from benchmarks import filler, quality, sets
from benchmarks.timing import Timed, large, milliseconds, spread
from benchmarks.workbench import Workbench, situation
from tests.postgres import Postgres
from tests.world import TOKEN, eventually

CLIENTS, SECONDS, WRITES_A_SECOND, MEMBERS = 16, 20, 5, 50
VIEWS = ("", "search", "search?q=why+does+the+job+fail", "told", "timeline", "file", "rules", "pages", "settings")


def throughput(options, folder):
    """On SQLite; and with two workers on PostgreSQL, if that is installed with pgvector."""
    with large(options.data, folder, min(options.sizes)) as world:
        _under_load(options, world.serve(BACKSTORY_API_TOKEN=TOKEN).ready())
        world.end()
        if shutil.which("initdb"):
            with closing(Postgres("shared_buffers=512MB")) as database:
                if not database.has_pgvector():
                    return
                copy(world.home.database, url := database.new_database())
                server = world.serve("--workers", "2", BACKSTORY_API_TOKEN=TOKEN, BACKSTORY_DATABASE_URL=url).ready()
                eventually(lambda: server.log.read_bytes().count(b"Listening") == 2)
                _under_load(options, server)
                world.end()


def _under_load(options, server):
    prompts, path = sets.check_prompts(options.data), "/v1/default/banks/shop/memories"
    texts = (turn.text for turns in filler.conversations(sets.read(options.data / "locomo.json"), 9) for turn in turns)
    clients = [server.client() for _ in range(CLIENTS + 1)]
    for client in clients:
        client.post(f"{path}/recall", json={"query": prompts[0]}).raise_for_status()
    until = time.monotonic() + SECONDS

    def post(client, rest, bodies, rest_seconds=0):
        answers = []
        for body in itertools.takewhile(lambda _: time.monotonic() < until, bodies):
            answer = client.post(path + rest, json=body)
            answers.append((answer.status_code, answer.elapsed.total_seconds() * 1000))
            time.sleep(rest_seconds)
        return answers

    def recalls(place):
        asked = itertools.islice(itertools.cycle(prompts), place, None)
        return post(clients[place], "/recall", ({"query": prompt, "max_tokens": 1024} for prompt in asked))

    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        items = ({"items": [{"content": f"{text} {until}"}]} for text in texts)
        writing = pool.submit(post, clients[-1], "", items, 1 / WRITES_A_SECOND)
        read = [answer for answers in pool.map(recalls, range(CLIENTS)) for answer in answers]
    errors = sum(status != 200 for status, _ in read + writing.result())
    print(f"{len(read) / SECONDS:.0f} recalls a second from {CLIENTS} clients: {spread([one for _, one in read])}")
    print(f"{len(writing.result())} writes meanwhile, {errors} errors")


def pages(options, folder):
    with large(options.data, folder, max(options.sizes)) as world:
        memory = world.daemon.list_memories("shop", limit=1).items[0]
        server = world.serve(BACKSTORY_API_TOKEN=TOKEN).ready()
        with httpx2.Client(base_url=f"{server.url}/ui/", timeout=60, trust_env=False) as browser:
            browser.post("sign-in", data={"token": TOKEN})

            def show(view):
                browser.get(f"{view}{'&' if '?' in view else '?'}bank=shop").raise_for_status()

            for view in (*VIEWS, f"memory?id={memory.id}", f"conversation?name={memory.document}"):
                first, *later = (milliseconds(show, view) for _ in range(6))
                print(f"/ui/{view}: {statistics.median(later):.0f} ms, the first time {first:.0f} ms")


def joining(options, folder):
    """A new member copies the largest bank, and then many members ask for changes at once."""
    with (
        large(options.data, folder, max(options.sizes)) as world,
        TemporaryDirectory(prefix="bs") as empty,
        closing(Timed(Path(empty), {}).wired()) as member,
    ):
        server = world.serve(BACKSTORY_API_TOKEN=TOKEN).ready()
        command = [sys.executable, "-m", "backstory", "connect", server.url, "--yes"]
        given = {"env": member.environment | {"BACKSTORY_API_TOKEN": TOKEN}, "cwd": member.project}
        taken = milliseconds(subprocess.run, command, check=True, capture_output=True, **given)
        status = member.json("status")
        print(f"Joining: {taken / 1000:.0f} s for {status['memories']:,}, {status['without_vector']} without a vector")
        member.run("stop")
        with closing(sqlite3.connect(member.home.database)) as db:
            position = json.loads(db.execute("SELECT value FROM state WHERE key LIKE 'feed:%'").fetchone()[0])[
                "position"
            ]
        with ThreadPoolExecutor(MEMBERS) as pool:
            rounds = list(pool.map(partial(_syncing, server, position), range(MEMBERS)))
        print(f"{MEMBERS} members, who write every fifth round: {spread([one for some in rounds for one in some])}")


def _syncing(server, position, place):
    client, path, taken = server.client(), "/v1/default/banks/shop/changes", []
    time.sleep(place * ROUND_SECONDS / MEMBERS)
    for turn in range(10):
        began = time.perf_counter()
        position = client.get(path, params={"after": position}).raise_for_status().json()["position"]
        if (turn + place) % 5 == 0:
            said = {"id": str(uuid.uuid4()), "document": f"talk {place}", "text": f"Turn {turn} of member {place}."}
            said |= {"speaker": "user", "said_at": filler.LAST_DAY.isoformat()}
            client.post(path, json={"author": str(place), "memories": [said]}).raise_for_status()
        taken.append((time.perf_counter() - began) * 1000)
        time.sleep(ROUND_SECONDS)
    return taken


def postgres(options, folder):
    """LoCoMo's small banks share their database with the large one."""
    locomo, project = sets.read(options.data / "locomo.json"), sets.check_project(options.data)
    with large(options.data, folder, max(options.sizes)) as world:
        world.run("stop")
    with closing(Postgres("shared_buffers=512MB")) as server, TemporaryDirectory() as temporary:
        url, home = server.new_database(), Home(Path(temporary, "data"))
        copy(world.home.database, url)
        home.prepare()
        with closing(shared_memory(home, url, DEFAULT_MODEL)) as engine:
            engine.searcher.warm(["shop"])
            bench = Workbench(Path(temporary), engine)
            bench.stock_locomo(locomo)
            with engine._store.database.writing() as db:
                db.exec_driver_sql("ANALYZE")
            taken = [
                milliseconds(engine.recall, "shop", prompt, max_tokens=1024, situation=situation(project))
                for prompt in sets.check_prompts(options.data) * 3
            ]
            print(f"Recall at {max(options.sizes):,} memories: {spread(taken)}", flush=True)
            print(f"LoCoMo evidence recall: {sets.shown(quality.recalls_by_kind(bench, locomo))}")


def copy(path, url):
    """With the vectors, which an export leaves out and which take long to make."""
    with (
        closing(SqliteFile(path)) as source,
        closing(PostgresDatabase(url)) as target,
        source.reading() as read,
        target.writing() as write,
    ):
        write.execute(tables.state.delete())
        for table in (tables.state, tables.banks, tables.documents, tables.memories, tables.vectors, tables.words):
            for rows in read.execute(select(table)).mappings().partitions(5000):
                write.execute(table.insert(), [dict(row) for row in rows])
            if (column := table.autoincrement_column) is not None:
                sequence = f"pg_get_serial_sequence('{table.name}', '{column.name}')"
                write.exec_driver_sql(f"SELECT setval({sequence}, max({column.name})) FROM {table.name}")
