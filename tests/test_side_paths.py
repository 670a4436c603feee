"""What a pause, an exclusion or forgetting keeps out does not come in through git, notes or a log."""

import time

import pytest

from tests.world import files_holding, git

OFFER = "Draft the Hamburg offer"


@pytest.fixture
def private(world):
    (folder := world.project / "private").mkdir()
    world.run("config", "set", "retain.exclude", folder)
    return folder


def has_no_trace(world):
    world.run("wait")
    return files_holding(world.home.root, "hamburg") == []


@pytest.mark.parametrize(
    ("off", "on"),
    [(["pause"], ["resume"]), (["config", "set", "retain.exclude", "~/shop"], ["config", "unset", "retain.exclude"])],
)
def test_only_commits_made_while_recording_is_off_stay_out_even_within_a_second(world, off, on):
    world.told("Hello there")
    time.sleep(1 - time.time() % 1)  # All that follows could then share one second.
    world.commit("Add the cart", cart="")
    world.run(*off)
    world.commit("Add the surprise", surprise="")
    world.run(*on)
    world.commit("Add the till", till="")

    assert [text.split()[2] for text in world.texts() if text.startswith("Add")] == ["cart", "till"]


def test_a_commit_that_is_reworded_in_a_pause_stays_out_and_one_that_is_only_rebased_stays(world):
    git(world.project, "switch", "-c", "side")
    world.commit("Add the cart", cart="")
    world.commit("Add the till", till="")
    world.told("Hello there")
    world.run("pause")
    git(world.project, "commit", "--amend", "-m", "Add the surprise")
    git(world.project, "rebase", "--force-rebase", "main")
    world.run("resume")
    git(world.project, "rebase", "--force-rebase", "main")
    world.run("wait")
    world.run("backup", backup := world.root / "copy.db")
    world.run("restore", backup, "--yes")

    assert [text.split()[2] for text in world.texts() if text.startswith("Add")] == ["cart"]
    assert "Add the cart" in world.start() and files_holding(world.home.root, "surprise") == []


@pytest.mark.parametrize("how", ["paused", "forgotten", "edited", "no commits are stored"])
def test_a_commit_that_stays_out_does_not_return_through_the_briefing_its_log_or_why(world, how):
    if how == "no commits are stored":
        world.run("config", "set", "retain.commits", "false")
    world.commit("Add the cart", cart="")
    world.told("Look around the repository", "Looked.")
    if how == "paused":
        world.run("pause")
    world.commit("Add the surprise", party="")
    if how == "paused":
        world.run("resume")
    if how in ("forgotten", "edited"):
        [stored] = [one["id"] for one in world.items() if "surprise" in one["text"]]
        world.run(*(["forget", stored, "--yes"] if how == "forgotten" else ["edit", stored, "Add the party"]))

    text = world.start()
    world.run("wait")

    assert "Add the cart" in text and ("surprise" in text) == (how == "no commits are stored")
    assert ("surprise" in world.run("why", "party.py")) == (how == "no commits are stored")
    assert len(world.json("log")["items"]) == 1 and files_holding(world.home.root, "surprise") == []


@pytest.mark.parametrize("rule", ["~/shop/private", "**/private"])
def test_an_excluded_subfolder_stays_out_of_commits_briefings_and_the_log(world, rule):
    (private := world.project / "private").mkdir()
    world.run("config", "set", "retain.exclude", rule)
    world.run("rule", "add", "Use bat.", "--command", "cat", "--deny")
    (private / "hamburg.md").touch()
    world.commit("Draft the Hamburg offer")
    (private / "hamburg-terms.md").touch()
    world.commit("Add the cart", cart="")
    (private / "hamburg-staff.md").touch()
    git(world.project, "add", "-A")

    briefing = world.start()
    for file in ("private/hamburg.md", "cart.py"):
        assert world.call("Bash", command=f"cat {file}")["permissionDecision"] == "deny"
    world.run("wait")
    world.run("config", "unset", "retain.exclude")

    assert "Add the cart" in briefing and world.texts() == ["Add the cart\nFiles: cart.py"]
    assert "cat cart.py" in world.run("log", "--json")
    assert files_holding(world.home.root, "hamburg") == []


def test_a_conversation_in_an_excluded_subfolder_leaves_no_note_and_costs_the_project_no_commit(world, private):
    world.run("config", "set", "debug", "true")
    (note := world.told("Look around", "Looked.").path.parent / "memory" / "deal.md").parent.mkdir()
    world.commit("Add the cart", cart="")
    (folder := private / "hamburg").mkdir()
    talk = world.conversation(folder).user("Remember the offer")
    note.write_text(OFFER, encoding="utf-8")
    world.hook("Stop", talk.call("Write", file_path=str(note), content=OFFER).result().assistant("Saved."))
    world.told("Look again", "Looked.")

    assert "Add the cart\nFiles: cart.py" in world.texts() and "Add the cart" in world.start()
    assert has_no_trace(world)


def test_an_excluded_subfolder_stays_out_in_a_worktree_and_when_that_is_merged(world, private):
    git(world.project, "worktree", "add", "-b", "side", tree := world.root / "side")
    (tree / "private").mkdir()
    (tree / "private/deal.md").touch()
    git(tree, "add", "-A")
    git(tree, "commit", "-m", OFFER)
    world.told(OFFER, "Drafted.", folder=tree / "private")
    world.told("Look around", "Looked.", folder=tree)
    git(world.project, "merge", "--no-ff", "side", "-m", "Merge the Hamburg offer")

    assert "Hamburg" not in world.start() and "Look around" in world.texts() and has_no_trace(world)


def test_an_agents_commit_of_excluded_files_stays_out_and_why_does_not_tell_of_them(world, private):
    (private / "deal.py").write_text("price = 4_000_000\n", encoding="utf-8")
    world.commit(OFFER)
    made = f"[main {git(world.project, 'rev-parse', '--short', 'HEAD').strip()}] {OFFER}"
    talk = world.conversation().user("Commit what is there")
    world.hook("Stop", talk.call("Bash", command=f'git commit -am "{OFFER}"').result(made).assistant("Done."))

    assert world.texts() == ["Commit what is there", "Done."]
    assert "retain.exclude" in world.run("why", "private/deal.py:1", code=1)
    assert "private" not in world.run("why", "deal.py", code=1)
    git(world.project, "mv", "private/deal.py", "deal.py")
    world.commit("Publish the deal")
    told = world.run("why", "deal.py")
    assert "Publish the deal" in told and "Hamburg" not in told and "private" not in told and has_no_trace(world)


def test_a_file_that_moves_into_an_excluded_folder_is_not_followed_there(world, private):
    world.commit("Add the cart", cart="total = 1\n")
    world.run("retain", "Totals in cart.py are exact because the tax office rejects rounded invoices.")
    git(world.project, "mv", "cart.py", private / "hamburg.py")
    world.commit("Move it")
    world.told("Look around", "Looked.")

    assert "cart.py has since been moved" in world.prompt("Why are the totals in cart.py exact for invoices?")
    assert has_no_trace(world)


def test_an_edit_made_in_a_pause_is_not_stored_as_the_users_rewrite(world, providers):
    for key, value in (("provider", "ollama"), ("model", "m"), ("base_url", providers.url)):
        world.run("config", "set", f"llm.{key}", value)
    (file := world.project / "cart.py").write_text(text := "total = 1\n", encoding="utf-8")
    talk = world.conversation().user("Work on the cart").call("Write", file_path=str(file), content=text).result()
    world.hook("Stop", talk.assistant("Done."))
    world.run("wait")
    world.run("pause")
    file.write_text(f"{text}hamburg = 4_000_000\n", encoding="utf-8")
    world.run("resume")
    world.commit("Add the cart")

    assert "Add the cart\nFiles: cart.py" in world.texts() and has_no_trace(world)


def test_a_folder_of_notes_is_read_though_it_is_excluded_but_not_an_excluded_folder_within(world):
    (clients := world.root / "notes/clients").mkdir(parents=True)
    (clients / "deal.md").write_text(OFFER, encoding="utf-8")
    (clients.parent / "backups.md").write_text("Restic runs nightly.", encoding="utf-8")
    world.run("config", "set", "retain.exclude", "~/notes,~/notes/clients")
    world.run("notes", "add", clients.parent)

    assert "Restic runs nightly" in world.run("recall", "restic") and has_no_trace(world)


def test_a_detached_head_is_told_though_every_commit_stays_out(world):
    world.told("Look around", "Looked.")
    world.run("pause")
    git(world.project, "checkout", "--orphan", "side")
    world.commit(OFFER, cart="")
    git(world.project, "checkout", "--detach")
    world.run("resume")

    assert "HEAD is detached." in world.start() and has_no_trace(world)
