"""The user is told when a daemon cannot start, though the data folder still takes a small file."""

import json
import os
import sys
from pathlib import Path

import pytest

from backstory import hook
from backstory.core.errors import Outage
from backstory.daemon import failed_starts
from tests.world import eventually

pytestmark = [pytest.mark.real_starts, pytest.mark.skipif(sys.platform == "win32", reason="Needs ulimit.")]

OVER_QUOTA = """
import errno, os, sys

def refuse(handle):
    raise OSError(errno.EDQUOT, "Disk quota exceeded")

if "backstory.daemon" in sys.orig_argv:
    os.fsync = refuse
"""


def test_a_daemon_that_cannot_write_its_endpoint_is_told_of_once_and_named_by_commands(world):
    (world.root / "sitecustomize.py").write_text(OVER_QUOTA, encoding="utf-8")
    usual = world.home.environment.read_text(encoding="utf-8")
    world.home.environment.write_text(json.dumps(json.loads(usual) | {"PYTHONPATH": str(world.root)}), encoding="utf-8")

    assert "quota exceeded" in eventually(world.notice, 20)
    assert world.notice() is None
    with pytest.raises(Outage, match="quota exceeded"):
        world.daemon.status()

    world.home.environment.write_text(usual, encoding="utf-8")
    assert world.json("status")["problems"] == [] and failed_starts.reason(world.home) is None


def test_a_slow_start_with_little_room_is_told_of(world):
    claim = hook.claim_start(str(world.home.root))
    world.command = f"ulimit -f 200; {world.command}"
    try:
        assert "disk has room" in eventually(world.notice, 10)
    finally:
        os.close(claim)


@pytest.mark.parametrize("meanwhile", ["a daemon ran", "days passed"])
def test_a_disk_that_fills_up_again_is_told_of_again(world, meanwhile):
    world.command = f"ulimit -f 0; {world.command}"
    assert "disk has room" in world.notice()
    folders = hook.left_in(str(world.home.root), hook.NOTICES)
    [marker] = [path for folder in folders for path in Path(folder).glob("*.told")]

    if meanwhile == "days passed":
        os.utime(marker, (1, 1), follow_symlinks=False)
    else:
        world.run("status")
        world.run("stop")

    assert "disk has room" in world.notice()
    assert world.notice() is None
    world.run("status")  # This takes away what was left outside the data folder.
    world.run("stop")
