"""What is learned from real histories, from MemoryCode's dialogues and from single messages."""

import json
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from backstory.core.home import Home
from backstory.memory.engine import owning
from backstory.text.lessons import lessons_in
from backstory.text.orders import is_a_plain_order
from benchmarks import histories, sets
from benchmarks.replay import replaying, vectors_kept
from tests.desk import Desk

MESSAGES = Path(__file__).parent / "data" / "habits"


def run(options, folder):
    with ProcessPoolExecutor() as pool:
        dialogues = pool.submit(in_force, options.data / "memorycode.json", folder)
        total = sum(pool.map(partial(listed, folder), histories.paths(options.data)), Counter())
        print(dict(total), dialogues.result(), sep="\n")
    for path in sorted(MESSAGES.glob("*.json")):
        found = {
            kind: f"{sum(map(bool, map(lessons_in, some)))} of {len(some)}, {sum(map(is_followed, some))} in force"
            for kind, some in sets.read(path).items()
        }
        print(f"Messages that teach, {path.stem}: {found}")


def is_followed(message):
    return any(is_a_plain_order(one, message) for one in lessons_in(message))


def listed(folder, path):
    with replaying(path, folder) as replay:
        replay.store()
        return found_in(replay, path.stem)


def found_in(replay, name):
    """A lesson has the label of the prompt that it quotes, or one that two of its sentences have."""
    lessons = [one for one in replay.desk.memory.rulebook.lessons([replay.name]) if one.kind != "mistake"]
    prompts = [turn for one in replay.history["conversations"] for turn in one["turns"] if turn.get("preference")]
    conversations, found, counts = defaultdict(set), set(), Counter()
    for turn in prompts:
        conversations[turn["preference"]].add(turn["id"].partition(".")[0])

    def labels_of(text):
        return {turn["preference"] for turn in prompts if text in " ".join(turn["text"].split())}

    for lesson in lessons:
        times = Counter(label for *_, text in lesson.said for label in labels_of(text))
        found |= (labels := labels_of(lesson.text) | {label for label in times if times[label] > 1})
        kind = "in force" if lesson.in_force else "suggested"
        counts.update({kind: 1, f"{kind}, with a label": bool(labels)})
        print(f"{name}: {lesson.text} ({kind}, {lesson.conversations}) {sorted(labels)}")
    for least in (1, 2, 3):
        wanted = {label for label, some in conversations.items() if len(some) >= least}
        counts.update({f"labelled in {least} or more": len(wanted), f"found of {least} or more": len(wanted & found)})
    return counts


def in_force(path, folder):
    counts, misses = Counter(), []
    with (
        TemporaryDirectory(dir=folder) as home,
        vectors_kept(folder / "memorycode.vectors"),
        owning(Home(Path(home, "data"))) as memory,
    ):
        for place, bank in enumerate(sets.read(path)["banks"]):
            desk = Desk(memory, Path(home), f"bank-{place}")
            for days, turns in enumerate(bank["conversations"], -len(bank["conversations"])):
                transcript = desk.conversation()
                transcript.at = datetime.now(UTC) + timedelta(days=2 * days)
                for turn in turns:
                    (transcript.user if turn["role"] == "user" else transcript.assistant)(turn["text"])
                desk.stored(transcript)
            for probe in bank["probes"]:
                transcript = desk.conversation()
                given = desk.start(transcript) + desk.prompt(probe["prompt"], transcript)
                is_given, is_outdated = probe["in_force"] in given, any(one in given for one in probe["outdated"])
                counts.update({"probes": 1, "in force": is_given, "with an outdated one": bool(probe["outdated"])})
                counts.update(
                    {"outdated alone": is_outdated and not is_given, "outdated too": is_outdated and is_given}
                )
                misses += [probe | {"bank": place, "given": given}] * (not is_given or is_outdated)
    (folder / "memorycode.misses.json").write_text(json.dumps(misses, indent=1), encoding="utf-8")
    return f"MemoryCode: {dict(counts)}"
