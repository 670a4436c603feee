"""Tells text that carries nothing worth remembering: an agent's narration, and a pasted log."""

import re

from backstory.core.records import ASSISTANT, USER, Form
from backstory.text import cues
from backstory.text.sentences import sentences

# A longer message has a finding in it, whatever it ends with.
LONGEST_NARRATION = 300
MOST_LINES_OF_PROSE, PARAGRAPH = 3, 200
FEWEST_LOG_LINES, LOG_SHARE = 4, 0.6
_ANNOUNCES = re.compile(
    r"""(?ix)^\W*(?:(?:now|next|first|then|finally|also|so|ok|okay|good|great|perfect|and|but)\b[ ,!.:—-]*)*
    (?:let\ me(?!\ know)|let'?s|i(?:'ll|\ will|'m\ going\ to|\ need\ to|\ can\ now|'m\ now))\b
    (?!\ (?:wait|stop|leave|not))
    | ^now\ (?!that\b|you\b|it\b|the\ \w+\ \w+s\b|.*\b(?:is|are|has|have)\b)(?:\w+\ ){0,8}\S*[.:]$
    | :$ | \w+ing\b.*(?:\.\.\.|…)$"""
)
_LOG_LINE = re.compile(
    r"""^\s*(?: \[?\d{4}-\d\d-\d\d[T ] | \[?\d\d:\d\d:\d\d | \[[\w:./ -]{2,30}\] | at\ \S.*[:(] | File\ " | [$>]\ \S
    | (?:INFO|DEBUG|TRACE|WARN(?:ING)?|ERROR|FATAL|PASS(?:ED)?|FAIL(?:ED)?|GET|POST|npm|Traceback)\b
    | [\w.]*(?:Error|Exception)\b
    | [\w./@-]+\.\w{1,4}[:(]\d | \S+\ @\ \S+:\d | "?[\w-]+"?:\ [\d"'\[{tfn].*,$ | [✓✔✗✘×●⎯│├└{}\[\]] | \d+\ *[|│] )""",
    re.VERBOSE,
)
_NUMBERED_ITEM = re.compile(r"(?m)^(?:#+ +)?(?:\*\*)?(?:\w+ )?\d{1,2}[.):] +(.+)")
_TURN_OF_A_ROLE = re.compile(r"(?im)^[#*\[ ]*(?:user|human|assistant)\b[ #\d*\]]*:")
LONGEST_SAMPLE = 3000


def form_of(speaker: str, passage: str, *, is_whole_message: bool) -> Form | None:
    if speaker == ASSISTANT:
        last = (
            sentences(passage.replace("’", "'"))[-1:] if is_whole_message and len(passage) <= LONGEST_NARRATION else []
        )
        return "narration" if last and _ANNOUNCES.search(last[0]) else None
    lines = [line for line in passage.splitlines() if line.strip()]
    is_log = len(lines) >= FEWEST_LOG_LINES and sum(map(bool, map(_LOG_LINE.match, lines))) >= LOG_SHARE * len(lines)
    return "log" if is_log else None


def written_length(prompt: str) -> int:
    """Returns how much of a prompt says what is wanted. A pasted log does not, however long it is."""
    return 0 if form_of(USER, prompt[:LONGEST_SAMPLE], is_whole_message=True) else len(prompt)


def is_log_line(line: str) -> bool:
    """Tells whether a line is log noise. One that reports trouble is not: that is what a log is pasted for."""
    return _LOG_LINE.match(line) is not None and not cues.reports_trouble(line)


def is_a_report(passage: str) -> bool:
    """Tells whether a passage is a list, a table or code, and not prose."""
    lines = passage.splitlines()
    return "**" in passage or (len(lines) > MOST_LINES_OF_PROSE and max(map(len, lines)) < PARAGRAPH)


def is_a_transcript(passage: str) -> bool:
    """Tells whether a passage opens with someone else's turn, under the name of a role."""
    return _TURN_OF_A_ROLE.search(passage[:120]) is not None


def list_items(markdown: str) -> list[str]:
    """Returns the heads of the numbered items, or else of the outer bullets."""
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", "", markdown)
    found = _NUMBERED_ITEM.findall(prose) or re.findall(r"(?m)^[-*] +(.+)", prose)
    heads = (bold[1] if (bold := re.match(r"\*\*(.{15,}?)\*\*", item)) else item.replace("**", "") for item in found)
    return [sentences(head)[0].rstrip(".:") for head in heads if head.strip()]
