"""An operation does the same through every interface."""

from datetime import UTC, datetime

from backstory import Turn
from backstory.service.local import LocalService
from tests.desk import Desk


def test_an_erasure_takes_the_turns_that_were_not_read_yet(local_engine, tmp_path):
    desk = Desk(local_engine, tmp_path)
    desk.agents.recorder.follower.expect = lambda *_, **__: None
    talk = desk.told("The vault is in Zurich.").assistant("It has a blue door.")

    assert LocalService(local_engine, desk.agents).forget_document("shop", talk.id) == 2


def test_the_settings_say_how_to_search_unless_the_call_does(local_engine):
    local_engine.retain("shop", [Turn(speaker="user", text=f"Parcel {number} is late.") for number in range(60)])
    local_engine.embedding.wait(None)
    local_engine.home.settings.write_text('[recall]\nbudget = "low"\nreranker = "rrf"', encoding="utf-8")

    def found(**how):
        return [(hit.memory.id, hit.score) for hit in local_engine.recall("shop", "late parcel", **how).hits]

    assert found() == found(budget="low", reranker="rrf") != found(budget="low", reranker="late")
    assert len(found()) < len(found(budget="mid"))


def test_mcp_reads_and_gives_dates_in_the_agents_zone(world):
    talk = world.conversation()
    talk.at = datetime(2026, 3, 15, 20, tzinfo=UTC)
    world.hook("Stop", talk.user("Why is the parcel export slow?").assistant("It lacked an index."))
    world.run("wait")

    def answer(zone, tool, **arguments):
        return world.daemon.use_tool(str(world.project), None, tool, arguments, {"TZ": zone})["content"][0]["text"]

    assert "2026-03-16 user" in answer("Asia/Tokyo", "recall", query="parcel export")
    assert ["parcel" in answer(zone, "timeline", when="2026-03-16") for zone in ("Asia/Tokyo", "UTC")] == [True, False]
