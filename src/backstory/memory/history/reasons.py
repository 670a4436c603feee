"""The words in which an exchange explained one of its edits."""

import re
from collections.abc import Iterator

from sqlalchemy import Connection

from backstory.core.exchanges import Exchange, Message
from backstory.core.history import Reason
from backstory.memory.history.requests import telling
from backstory.render import wording
from backstory.storage.history import queries
from backstory.text import cues
from backstory.text.excerpts import excerpt, quotable
from backstory.text.terms import telling_terms

LONGEST_REQUEST, LONGEST_REASON = 200, 360
_PARAGRAPH, _ITEM = re.compile(r"(?<![:*])\n\s*\n"), re.compile(r"\n(?=[-*|#] ?|\d+[.)] )")


def reason(db: Connection, exchange: Exchange, file: str, line: str, *, is_sure: bool, edit: int = 0) -> Reason:
    """The exchange must be whole. `line` is the text that is asked about, and `edit` the number of its step."""
    request, agreed_to = wording.titled(exchange, LONGEST_REQUEST), []
    if not exchange.asks_something(has_begun=True) and (own := queries.place_of(db, exchange.first.number)):
        # "Yes, do that" says nothing without the request that led to it.
        listed = queries.listed(db, [own.conversation_id])[own.conversation_id]
        before = queries.by_id(db, [one.id for one in listed[: exchange.place][-1:]]).values()
        agreed_to = [one.reply for one in before if one.reply and not one.files]
        for earlier in telling(listed[: exchange.place], True)[-1:]:
            request = f"{wording.title(earlier.text, LONGEST_REQUEST)} … {request}"
    first = exchange.first
    return Reason(
        id=first.id,
        conversation=first.document,
        at=first.said_at,
        author=first.author,
        request=request,
        reason=_given(exchange, agreed_to, file, line, edit),
        is_sure=is_sure,
    )


def _given(exchange: Exchange, agreed_to: list[Message], file: str, line: str, edit: int) -> str:
    """Quotes only words that name the file or the line, that led up to the edit, or that can be about no other."""
    name, wanted = (
        file.rpartition("/")[2],
        {one: 0.4 if one.isdigit() and one[1:] else 0.2 for one in telling_terms(line)},
    )
    others = {one.rpartition("/")[2] for one in exchange.files} - {name}
    edits = [one for one in exchange.messages if one.first.kind == "edit"]
    leading = _leading_up(exchange, [one for one in edits if one.first.number == edit or not edit], file)
    found, has_several = {}, sum(file in one.first.files for one in edits) > 1
    for message in [*agreed_to, *exchange.messages[1:]]:
        is_prose = message.first.kind == "message" and message.first.form in (None, "narration")
        for text in _points(message.text, name) if is_prose else ():
            shared = sum(wanted.get(term, 0) for term in telling_terms(text))
            is_about_another = name not in text and any(one in text for one in others)
            names_the_line = shared >= min(0.4, 0.2 * len(wanted) or 1)
            is_tied = names_the_line or message in leading or name in text or not others
            if is_tied and not is_about_another and quotable(text):
                form = 0.5 * (cues.gives_a_cause(text) or cues.warns(text)) - 0.4 * message.is_by_a_person
                form -= 0.4 * (text.rstrip("* \n").endswith(":") or text.startswith("|"))
                place = 0.3 * (name in text) + 0.2 * (message in leading) + 0.25 * (message is exchange.reply)
                found[message.first.origin, text] = (
                    min(shared, 0.8) + form + place + 0.7 * (names_the_line and has_several)
                )
    origin, text = max(found, key=found.__getitem__, default=("", ""))
    return f"{origin}: {excerpt(text, LONGEST_REASON, wanted)}" if text else ""


def _leading_up(exchange: Exchange, edits: list[Message], file: str) -> list[Message]:
    """Returns what was said last before each of these edits of the file, unless another file was edited between."""
    found, last = [], None
    for message in exchange.messages:
        if message.first.kind == "message":
            last = message
        elif message.first.kind == "edit" and file not in message.first.files:
            last = None
        elif last and message in edits:
            found.append(last)
    return found


def _points(text: str, name: str) -> Iterator[str]:
    """Yields paragraphs, and a list item by item, unless its lead-in names the file."""
    for paragraph in _PARAGRAPH.split(text):
        first, *items = _ITEM.split(paragraph)
        yield from [paragraph] if name in first and first.rstrip("* \n").endswith(":") else [first, *items]
