"""`python -m tests.stored.make` writes the sample of the current format. A released one is never written again."""

import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from backstory import Turn
from backstory.core.guidance import Directive, Page
from backstory.core.settings import LlmSettings
from backstory.storage.database import REVISION
from tests import isolation
from tests.mock_providers import MockProviders
from tests.world import engine_in

SAID = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
FORGOTTEN = Turn(speaker="user", text="This was forgotten.", key="f" * 32)
FIELDS = ("id", "document", "text", "kind", "speaker", "branch", "files", "tags", "lesson", "quote", "pinned", "reason")


def contents(engine):
    memories = [
        {name: getattr(memory, name) for name in FIELDS}
        | {"at": memory.said_at.timestamp(), "sources": [source.id for source in engine.browsing.sources(memory)]}
        | {"history": [what for _, what in engine.browsing.provenance(["shop"], memory.id).history]}
        for memory in engine.list_memories("shop").items
    ]
    steering = [
        [(rule.text, rule.command, rule.deny) for rule in engine.rulebook.rules(["shop"])],
        [(page.name, page.question) for page in engine.pages.listed("shop")],
        [directive.content for directive in engine.profiles.directives("shop")],
        engine.profiles.get("shop").reflect_mission,
    ]
    return json.loads(json.dumps({"memories": memories, "steering": steering}))


def stock(engine, providers):
    fact = {"text": "Idempotency keys come from the event id.", "quote": SAID[-45:]}
    providers.answer = lambda asked: {"facts": [fact], "observations": []}
    engine.worker.use(LlmSettings(provider="openai", base_url=providers.url, api_key="dummy"))
    turns = [
        Turn(speaker="user", text="Never mock the database. 用户 café", branch="main"),
        Turn(speaker="assistant", text="Ran: pytest tests/retry.py", kind="command"),
        Turn(speaker="assistant", text=SAID, files=("billing/retry.py",)),
    ]
    engine.retain("shop", turns, tags=["billing"])
    engine.worker.finish()
    engine.worker.use(LlmSettings())
    ids = [engine.retain("shop", one).memory_ids[0] for one in ("Wrong", "Untrue", "Important", [FORGOTTEN])]
    engine.edit("shop", ids[0], "Right")
    engine.browsing.mark(["shop"], ids[1], "retract", "It was never so.")
    engine.browsing.mark(["shop"], ids[2], "pin")
    engine.forget("shop", ids[3])
    engine.rulebook.add("shop", "No npm.", "npm", None, True)
    engine.profiles.change("shop", reflect_mission="Help.")
    engine.profiles.save_directive("shop", Directive(name="Tone", content="Be terse."))
    engine.pages.save("shop", Page(name="Retries", question="How do retries work?"))
    engine.embedding.wait(None)


if __name__ == "__main__":
    isolation.enter()
    (sample := Path(__file__).with_name(REVISION)).mkdir()
    with tempfile.TemporaryDirectory() as folder:
        with engine_in(folder) as engine, closing(MockProviders()) as providers:
            stock(engine, providers)
            engine.archive.export(str(sample / "export.jsonl"), None)
            (sample / "expected.json").write_text(json.dumps(contents(engine), indent=1) + "\n", encoding="utf-8")
        shutil.rmtree(engine.home.models)  # It names a path on this machine.
        shutil.make_archive(str(sample / "folder"), "zip", folder)
