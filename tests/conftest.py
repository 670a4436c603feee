import inspect
import os
import shutil
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path
from unittest.mock import patch

import filelock
import pytest

from tests import isolation

isolation.enter()

from backstory.core.home import Home  # noqa: E402
from backstory.core.settings import DEFAULT_MODEL  # noqa: E402
from backstory.memory import embedding  # noqa: E402
from backstory.memory.engine import LocalEngine, shared_memory  # noqa: E402
from backstory.models import files  # noqa: E402
from backstory.storage.postgres import Postgres as ServerDatabase  # noqa: E402
from tests.browser import chromium, page  # noqa: E402, F401
from tests.desk import Desk  # noqa: E402
from tests.mock_providers import MockProviders  # noqa: E402
from tests.postgres import Postgres  # noqa: E402
from tests.world import World, as_after_setup, require, skip_without  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def cached_model(tmp_path_factory):
    """The only download. Everything after it finds the model in the shared cache."""
    Path(os.environ["HF_HOME"]).mkdir(parents=True, exist_ok=True)
    home = Home(tmp_path_factory.mktemp("model"))
    with filelock.FileLock(Path(os.environ["HF_HOME"], "tests.lock")):
        return files.fetch(home, DEFAULT_MODEL).tokenizer.parent


@pytest.fixture(scope="session", autouse=True)
def models_loaded_once():
    """The real model, without a third of a second for each test that opens a memory."""
    with patch.object(embedding, "Embedder", cache(embedding.Embedder)):
        yield


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "data")


@pytest.fixture(scope="session")
def postgres():
    require("initdb")
    with closing(Postgres("fsync=off")) as server:
        if not server.has_pgvector():
            skip_without("a PostgreSQL with pgvector")
        yield server


@pytest.fixture(scope="session")
def migrated_database(postgres):
    """Copying it is quicker than migrating for each test."""
    ServerDatabase(url := postgres.new_database()).close()
    return url


@pytest.fixture
def local_engine(home):
    as_after_setup(home)
    with home.owned(), closing(LocalEngine(home, DEFAULT_MODEL)) as opened:
        opened.embedding.wait(None)
        yield opened


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request, home):
    if request.param == "sqlite":
        yield request.getfixturevalue("local_engine")
        return
    url = request.getfixturevalue("postgres").new_database(like=request.getfixturevalue("migrated_database"))
    home.prepare()
    with closing(shared_memory(home, url, DEFAULT_MODEL)) as opened:
        opened.embedding.wait(None)
        yield opened


@pytest.fixture
def new_world(request):
    """Short paths, unlike pytest's own, so that the daemon gets a Unix socket."""
    root, worlds = Path(tempfile.mkdtemp(prefix="bs")).resolve(), []

    def make(name="home", **variables):
        worlds.append(World(root / name, variables, forks=not request.node.get_closest_marker("real_starts")))
        return worlds[-1]

    yield make
    for made in worlds:
        made.end()
    shutil.rmtree(root)


@pytest.fixture
def desk(local_engine, tmp_path):
    return Desk(local_engine, tmp_path)


@pytest.fixture
def world(new_world):
    return new_world().wired()


@pytest.fixture
def providers():
    with closing(MockProviders()) as mock:
        yield mock


def pytest_configure(config):
    config.addinivalue_line("markers", "real_client: it starts a real agent")
    config.addinivalue_line("markers", "real_starts: each daemon and server gets a new interpreter, and is not forked")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks them by what they use, so that none can be left out of the run on the agents' newest versions."""
    for item in items:
        used = [item.function, *(getattr(item.module, name, None) for name in item.fixturenames)]
        codes = filter(None, (getattr(inspect.unwrap(one), "__code__", None) for one in used))
        words = {word for code in codes for word in (*code.co_names, *code.co_consts)}
        if "Clients" in words or ("require" in words and words & {"claude", "codex"}):
            item.add_marker("real_client")


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and (skipped := reporter.stats.get("skipped")):
        wanted = sorted({report.longrepr[2].removeprefix("Skipped: It needs ") for report in skipped})
        reporter.write_line(f"Skipped {len(skipped)} tests for want of {'; '.join(wanted)}. `.ci/run` runs them all.")
