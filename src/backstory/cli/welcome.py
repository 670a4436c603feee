"""What `setup` shows of the user's own history, once it has read that."""

import shlex
from datetime import UTC, datetime

from backstory.cli import common
from backstory.cli.common import client
from backstory.core.records import NOTES
from backstory.render import markdown
from backstory.text import periods
from backstory.text.clean import shortened

WORKS, HABITS, LONGEST_QUESTION = 4, 4, 70


def welcome() -> str:
    """Describes recent work in this folder's project, or else in the one that was worked on last."""
    daemon, ever = client(), periods.period("all", datetime.now(UTC))
    every = [name for name in daemon.bank_names() if name != NOTES]
    here = daemon.recap(common.scope(None).own, *ever, common.zone(), WORKS).works
    if not (latest := here or daemon.recap(every, *ever, common.zone(), 1).works):
        return ""
    bank = latest[0].bank
    works = here or daemon.recap([bank], *ever, common.zone(), WORKS).works
    elsewhere = "" if here else f" --bank {shlex.quote(bank)}"
    lessons = [
        f"  {one.wording} ({common.count(one.conversations, 'conversation')})"
        for one in daemon.lessons([bank])[:HABITS]
    ]
    subject = shortened(max(works, key=lambda work: len(work.commits)).request, LONGEST_QUESTION).rstrip("…")
    lines = [
        f"Your recent work in {bank} (more: backstory recap{elsewhere}):",
        *(f"  {work.at.astimezone():%Y-%m-%d}  {shortened(markdown.in_a_line(work), 160)}" for work in works),
        *[f"\nHabits that it found (more: backstory rule list{elsewhere}):", *lessons] * bool(lessons),
        f"\nTry asking your agent there: What came of “{subject}”?",
    ]
    return "\n".join(lines)
