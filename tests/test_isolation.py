import os
import subprocess

import pytest

from tests import isolation


@pytest.fixture
def decoy(tmp_path, monkeypatch):
    """A folder that the guard takes for the real home."""
    (tmp_path / ".claude").mkdir()
    monkeypatch.setattr(isolation, "real_homes", {*isolation.real_homes, str(tmp_path)})
    yield tmp_path
    monkeypatch.undo()


def test_the_suite_has_a_temporary_home_and_no_agent_variables():
    assert os.environ["HOME"] not in isolation.real_homes
    assert not [name for name in os.environ if name.startswith(("CLAUDE", "ANTHROPIC", "BACKSTORY", "XDG"))]


def test_the_real_homes_agent_files_cannot_be_opened(decoy):
    with pytest.raises(isolation.Trespass):
        (decoy / ".claude/settings.json").write_bytes(b"{}")


def test_no_program_can_be_started_with_the_real_home(decoy):
    with pytest.raises(isolation.Trespass):
        subprocess.run(["true"], env={"HOME": str(decoy)})
