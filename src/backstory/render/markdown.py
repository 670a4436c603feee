"""History as Markdown, the same for the command line, MCP and a prompt."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import timedelta, tzinfo
from itertools import groupby

from backstory.core.errors import BackstoryError
from backstory.core.history import Chapter, Explained, Opened, Recap, Why, Work
from backstory.core.records import SHORT_ID, TRUNKS, Memory, Step
from backstory.hosts.events import RESUMING, RESUMING_ANYWHERE
from backstory.text.clean import shortened
from backstory.text.passages import passages

PAGE_CHARACTERS, MOST_STEPS, MOST_FILES, MOST_COMMITS, MOST_STANDINGS = 24_000, 12, 20, 4, 2
FIRST_YEAR = 1980


def resume_command(opened: Opened) -> str:
    if opened.agent not in RESUMING:
        return ""
    command = f"{RESUMING[opened.agent]}{shlex.quote(opened.conversation)}"
    if opened.folder:
        return f"cd {shlex.quote(opened.folder)} && {command}"
    return command if opened.gone_folder and opened.agent in RESUMING_ANYWHERE else ""


def _gone_folder(opened: Opened) -> str:
    is_needed = opened.agent in RESUMING and not resume_command(opened)
    note = f"It began in {opened.gone_folder}, which has been moved or deleted."
    return note + " To resume it, put that folder back." * is_needed if opened.gone_folder else ""


def whole(opened: Opened) -> str:
    if not opened.conversation:
        return opened.title
    is_a_part = len(opened.chapters) < opened.exchanges
    about = [
        f"Conversation {opened.conversation}" + f", with {opened.agent}" * bool(opened.agent) + f", in {opened.bank}.",
        f"It went on from the conversation {opened.parent}." * bool(opened.parent),
        f"Pull request: {opened.pull_request}" * bool(opened.pull_request),
        f"This is one of its {opened.exchanges} exchanges. Its id opens all of them." * is_a_part,
        _gone_folder(opened),
        f"Resume it: {resume_command(opened)}" * bool(resume_command(opened)),
    ]
    chapters = (part for chapter in opened.chapters for part in _chapter(chapter))
    return "\n\n".join([f"# {opened.title}", "\n".join(filter(None, about)), *chapters])


def page_of(text: str, page: int) -> str:
    pages = passages(text, PAGE_CHARACTERS) or [""]
    if not 1 <= page <= len(pages):
        raise BackstoryError(f"There is no page {page}. Ask for one from 1 to {len(pages)}.")
    left = f"{sum(map(len, pages[page:])):,} characters are left. Ask for page {page + 1} to read on."
    return pages[page - 1] + f"\n\n(Page {page} of {len(pages)}. {left})" * (page < len(pages))


def _chapter(chapter: Chapter) -> Iterator[str]:
    where = f", on {chapter.branch}" if chapter.branch else ""
    yield f"## {chapter.at.astimezone():%Y-%m-%d %H:%M}{where}: {chapter.outcome}"
    for told in (one for one in chapter.told if one.steps or one.text):
        earlier = [f"({len(told.steps) - MOST_STEPS} earlier steps)"] * (len(told.steps) > MOST_STEPS)
        steps = (f"- {' '.join(step.split())}" for step in (*earlier, *told.steps[-MOST_STEPS:]))
        # Indented, so that stored text cannot pose as another message.
        yield "\n".join(steps) or f"[{told.id[:SHORT_ID]}] {told.speaker}:\n  " + told.text.replace("\n", "\n  ")
    files = ", ".join(chapter.files[:MOST_FILES]) + f" and {len(chapter.files) - MOST_FILES} more" * (
        len(chapter.files) > MOST_FILES
    )
    lines = [*[f"Files: {files}"] * bool(files), *(f"Committed: {_commit(step)}" for step in chapter.commits)]
    if lines := lines + [f"{words} [{other[:SHORT_ID]}]." for other, words in chapter.related.items()]:
        yield "\n".join(lines)


def recap(found: Recap, zone: tzinfo | None = None, *, is_brief: bool = False, only_open: bool = False) -> str:
    """Renders a recap day by day, the latest day first."""
    first, last = (edge.astimezone(zone) for edge in (found.since, found.until - timedelta(microseconds=1)))
    period = f"{first:%Y-%m-%d}" + f" to {last:%Y-%m-%d}" * (first.date() != last.date())
    period = period if first.year > FIRST_YEAR else f"all days up to {last:%Y-%m-%d}"
    has_projects = len({one.bank for one in found.works} | {one.bank for one in found.others}) > 1
    entries = [
        *((work.at, _work(work, has_projects, is_brief)) for work in found.works),
        *((one.said_at, _other(one, has_projects)) for one in found.others),
    ]
    more = [f"{found.more} earlier conversations are left out. Ask for a higher limit."] * bool(found.more)
    if not entries:
        nearest = f" The nearest work was on {found.nearest.astimezone(zone):%Y-%m-%d}." if found.nearest else ""
        return " ".join([f"Nothing was {'left open' if only_open else 'recorded'} for {period}.{nearest}", *more])
    entries.sort(key=lambda entry: (-entry[0].astimezone(zone).toordinal(), entry[0]))
    days = [
        "\n".join([f"## {day:%A} {day:%Y-%m-%d}", *(text for _, text in some)])
        for day, some in groupby(entries, lambda entry: entry[0].astimezone(zone).date())
    ]
    return "\n\n".join([f"# {'Left open' if only_open else 'Recap'}, {period}", *days, *more])


def in_a_line(work: Work) -> str:
    more = f" and {len(work.commits) - 1} more" * (len(work.commits) > 1)
    result = f"committed “{shortened(work.commits[-1].subject, 80)}”{more}" if work.commits else work.ending
    is_said = len(work.commits) == 1 and work.commits[0].subject == work.title
    return " → ".join(filter(None, [work.title, "committed" if is_said else result]))


def details(work: Work, most_commits: int = MOST_COMMITS, most_standings: int = MOST_STANDINGS) -> list[str]:
    """Returns what came of a piece of work, a line each."""
    subjects = list(dict.fromkeys(shortened(step.subject, 90) for step in work.commits if step.subject != work.title))
    is_titled = any(step.subject == work.title for step in work.commits)
    earlier = f" (and {len(subjects) - most_commits} earlier)" * (len(subjects) > most_commits)
    lines = [
        f"Asked: “{work.request}”" * (is_titled and work.request != work.title),
        f"{'Committed, and also' if is_titled else 'Committed'}: {'; '.join(subjects[-most_commits:])}{earlier}"
        if subjects
        else "Committed." * is_titled,
        f"Pull request: {work.pull_request}" * bool(work.pull_request),
        work.ending,
        *work.standings[:most_standings],
        *(f"Open: {text}" for text in work.left_open),
    ]
    return [" ".join(one.split()) for one in lines if one]


def _work(work: Work, has_projects: bool, is_brief: bool) -> str:
    about = [work.bank * has_projects, work.author, f"on {work.branch}" * (work.branch not in TRUNKS and not is_brief)]
    where = f" ({', '.join(filter(None, about))})" * any(about)
    start = f"- [{work.id[:SHORT_ID]}] "
    if is_brief:
        return " ".join([f"{start}{in_a_line(work)}{where}", *(f"Open: {text}" for text in work.left_open[:1])])
    return "\n  - ".join([f"{start}**{work.title}**{where}", *details(work)])


def _other(memory: Memory, has_projects: bool) -> str:
    said = shortened(memory.text.partition("\n")[0], 140) + f" ({memory.bank})" * has_projects
    by_whom = f"Commit {(memory.commit or '')[:7]} by {memory.author}" if memory.kind == "commit" else "Noted"
    return f"- [{memory.short_id}] {by_whom}: {said}"


def _commit(step: Step) -> str:
    return f"{shortened(step.subject, 100)}" + f" ({step.commit[:7]})" * bool(step.commit)


def why(found: Why) -> str:
    title = f"# {found.file}" + f":{found.line}\n\n    {found.text}" * bool(found.line)
    changes = [_change(one, found.file, found.changes, is_whole=not found.missing) for one in found.changes]
    more = ["Earlier commits are left out. Ask for a higher limit."] * found.has_more
    if found.missing:
        return "\n\n".join([title, found.missing, *changes, *more])
    return "\n\n".join([title, *(changes or ["No commit and no conversation on record has changed it."]), *more])


def _change(explained: Explained, file: str, every: Sequence[Explained], *, is_whole: bool) -> str:
    change, subject = explained.change, explained.change.message.partition("\n")[0]
    if change.at:
        renamed = f", as {change.path}" * (change.path != file)
        lines = [f"## {change.at.astimezone():%Y-%m-%d} {change.commit[:7]} {subject} ({change.author}{renamed})"]
    else:
        lines = ["## Since the last commit" if every[1:] and is_whole else "## Edits on record"]
    for one in explained.reasons:
        doubt = "" if one.is_sure else "Likely: "
        who = f" ({one.author})" if one.author else ""
        lines.append(f"- {doubt}[{one.id[:SHORT_ID]}] {one.at.astimezone():%Y-%m-%d} asked{who}: {one.request}")
        lines += [f"  {one.reason}"] * bool(one.reason)
    body = shortened(change.message.partition("\n")[2].partition("\nCo-Authored-By")[0], 300)
    lines += [] if explained.reasons else [f"No conversation on record made it. {body}".strip()]
    return "\n".join([*lines, *[f"- ({explained.more} more exchanges edited it)"] * bool(explained.more)])
