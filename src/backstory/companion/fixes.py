"""Tells when two errors are the same, and what put one right."""

import re

from sqlalchemy import Connection

from backstory.hosts import actions
from backstory.records import ASSISTANT, USER, Memory
from backstory.store import recollections
from backstory.text import cues, shell
from backstory.text.terms import telling_terms

# Two errors are the same if they share this much of their terms, and have at least this many.
SAME_ERROR, FEWEST_TERMS = 0.75, 3
FOLLOWED, STEPS_SHOWN = 60, 3
# Places, times and addresses differ from run to run.
_VOLATILE = re.compile(
    r"\bline \d+|\S{0,200}\.[a-z]{1,4}[:(]\d[\d:,]*|(?<!\S)/\S*/|\d[\d.]*+ ?m?s\b"
    r"|\d{4}-\d\d-\d\d\S*|\d\d:\d\d:\d\d\S*|0x\w+|\b\d\d?\b"
)
_PARTICULAR = re.compile(r"""['"`][^\s'"`]{1,80}['"`]|\b\d{3,5}\b|\btest_\w+""")
_LOOKS = ("ls", "cat", "grep", "rg", "find", "echo", "head", "tail", "pwd", "which", "cd", "wc")


def fix_for(db: Connection, failure: Memory) -> list[Memory]:
    """What was done until the command passed, and what the agent made of it. Nothing if it never did."""
    later = recollections.around(db, failure.number, 0, FOLLOWED)[1:]
    command, steps, replies, passed = actions.command_of(failure.text), list[Memory](), list[Memory](), False
    for memory in later:
        if memory.speaker == USER and (passed or (replies and not cues.is_small_talk(memory.text))):
            break
        if memory.kind == "failure" and is_the_same_error(memory, failure.text):
            steps, replies, passed = [], [], False  # What came before did not help.
        elif memory.kind == "message" and memory.speaker == ASSISTANT:
            replies = [*replies, memory] if replies and replies[-1].said_at == memory.said_at else [memory]
        elif memory.kind == "command" and command and actions.command_of(memory.text) == command:
            passed = True
        elif memory.kind in ("command", "edit") and not passed and not _only_looks(memory):
            steps.append(memory)
    reply = [memory for memory in replies[:1] if not cues.is_small_talk(memory.text) and not cues.gives_up(memory.text)]
    if not passed and not (reply and (steps or cues.outcome_words(reply[0].text) or cues.warns(reply[0].text))):
        return []
    return [*list({step.text: step for step in steps}.values())[-STEPS_SHOWN:], *reply]


def signature(error: str) -> frozenset[str]:
    return frozenset(telling_terms(_VOLATILE.sub(" ", actions.gist_of(error)[:600])))


def is_the_same_error(memory: Memory, error: str) -> bool:
    if memory.kind != "failure" and not (memory.speaker == USER and cues.reports_trouble(memory.text)):
        return False
    theirs, ours = signature(memory.text), signature(error)
    # What is quoted or numbered is what one error of a kind has and the next has not.
    particular = {term for text in (memory.text, error) for term in telling_terms(" ".join(_PARTICULAR.findall(text)))}
    return len(theirs & ours) >= SAME_ERROR * max(len(theirs), len(ours)) and not (theirs ^ ours) & particular


def _only_looks(memory: Memory) -> bool:
    programs = list(shell.commands(actions.command_of(memory.text)))
    looks = (
        words[0] in _LOOKS or words[:2] in (["git", "status"], ["git", "diff"], ["git", "log"]) for words in programs
    )
    return bool(programs) and all(looks)
