"""How long reading history back takes inside the daemon, in a bank of one real history told again and again."""

import statistics
from collections import Counter
from datetime import datetime, timedelta

from backstory.advice.why import from_memory_alone
from backstory.render import markdown
from benchmarks import histories
from benchmarks.replay import replaying
from benchmarks.timing import milliseconds


def run(options, folder):
    with replaying(histories.paths(options.data)[0], folder) as replay:
        memory, banks = replay.desk.memory, [replay.name]
        while sum(bank.memories for bank in memory.banks()) < max(options.sizes):
            replay.store()
            _retell(replay.history)
        now, turns = replay.now, [turn for one in replay.history["conversations"] for turn in one["turns"]]
        edits = (tool["input"] for turn in turns for tool in turn.get("tools", ()) if tool["name"] == "Edit")
        file = Counter(edit["file_path"] for edit in edits).most_common(1)[0][0]
        file = file.removeprefix(f"{replay.history['folder']}/")
        week = memory.history.recap(banks, now - timedelta(days=7), now, None, 50).works
        longest = max((work.conversation for work in week), key=lambda one: len(_whole(memory, banks, one)))
        calls = {
            "show, an exchange": lambda: _whole(memory, banks, week[0].id[:8]),
            "show, the week's longest conversation": lambda: _whole(memory, banks, longest[:8]),
            "recap, a week": lambda: memory.history.recap(banks, now - timedelta(days=7), now, None, 50),
            "recap, all": lambda: memory.history.recap(banks, now - timedelta(days=9000), now, None, 50),
            "why, the file edited most": lambda: from_memory_alone(memory.history, banks, file),
            "forget --search, its list": lambda: memory.forgetting.matching(banks, "changelog", None, 30),
            "forget --older-than, its list": lambda: memory.forgetting.matching(banks, "", now - timedelta(90), 30),
        }
        print(f"At {sum(bank.memories for bank in memory.banks()):,} memories, the median of five")
        for name, call in calls.items():
            print(f"  {name}: {statistics.median(milliseconds(call) for _ in range(5)):.0f} ms")


def _whole(memory, banks, given):
    return markdown.whole(memory.reading.open(banks, given))


def _retell(history):
    """As other conversations, a hundred days later."""
    for turn in (turn for conversation in history["conversations"] for turn in conversation["turns"]):
        turn["at"] = (datetime.fromisoformat(turn["at"]) + timedelta(days=100)).isoformat()
        if "id" in turn:
            turn["id"] = f"0{turn['id']}"
