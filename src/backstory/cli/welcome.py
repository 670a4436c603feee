"""What `setup` shows of the user's own history, once it has read that."""

import shlex

from backstory.cli import common
from backstory.cli.common import client
from backstory.core.records import NOTES
from backstory.render import markdown
from backstory.text.clean import shortened

WORKS, HABITS = 4, 4


def welcome() -> str:
    """Describes recent work in this folder's project, or else in the one that was worked on last."""
    daemon = client()
    here = daemon.latest_work(common.scope(None).own, WORKS)
    if not (latest := here or daemon.latest_work([name for name in daemon.bank_names() if name != NOTES], 1)):
        return ""
    bank = latest[0].bank
    works = here or daemon.latest_work([bank], WORKS)
    elsewhere = "" if here else f" --bank {shlex.quote(bank)}"
    learned = daemon.lessons([bank], is_urgent=True)
    lessons = [f"  {one.wording}" for one in learned if one.in_force][:HABITS]
    lines = [
        f"Your recent work in {bank} (more: backstory recap{elsewhere}):",
        *(f"  {work.at.astimezone():%Y-%m-%d}  {shortened(markdown.in_a_line(work), 160)}" for work in works),
        *[f"\nYour agents will be told (more: backstory rule list{elsewhere}):", *lessons] * bool(lessons),
        *[f"\nIt has suggestions of habits for you to keep or dismiss: backstory rule review{elsewhere}"]
        * any(not one.in_force for one in learned),
    ]
    return "\n".join([*lines, _why_a_line(bank) or f"\nTry asking your agent there: What came of “{works[0].title}”?"])


def _why_a_line(bank: str) -> str:
    if not (found := client().recent_line(bank)):
        return ""
    reason = found.changes[0].reasons[0]
    lines = [found.text, f"{reason.at.astimezone():%Y-%m-%d}, you asked: {reason.request}", reason.reason]
    command = f"backstory why {shlex.quote(f'{found.file}:{found.line}')}"
    return "\n  ".join([f"\nIt also knows why a line is as it is. In {bank}, `{command}` says:", *lines])
