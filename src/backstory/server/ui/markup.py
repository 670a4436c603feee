"""Stored text as HTML. Whatever it holds stays text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from markupsafe import Markup, escape

from backstory.text.terms import spans_of

_CODE = re.compile(r"(?:^|\n)```[^`\n]*\n(.*?)(?:\n```[ \t]*(?:\n|\Z)|\Z)|(?<!`)`([^`\n]+)`(?!`)", re.DOTALL)
_BOLD = re.compile(r"(?<![\w*/(])\*\*(?=[\w<])([^*\n]+)(?<=\S)\*\*")
_CITED = re.compile(r"\[([0-9a-f]{8})\]")


def direction(text: str) -> str:
    """Returns the direction of most words. A browser goes by the first letter, which may be in a name like API."""
    if text.isascii():
        return "ltr"
    kinds = Counter(unicodedata.bidirectional(word[0]) for word in re.findall(r"\w+", text))
    return "rtl" if kinds["R"] + kinds["AL"] >= max(kinds["L"], 1) else "ltr"


def as_typed(text: str, marked: Collection[str] = ()) -> Markup:
    """Renders text with only code and bold set apart. Words with the `marked` terms are highlighted."""
    blocks, lines, pieces = list[Markup](), [Markup()], _CODE.split(text)
    for before, fenced, inline in zip(pieces[::3], [*pieces[1::3], None], [*pieces[2::3], None], strict=True):
        first, *more = (_marked(line, marked) for line in before.split("\n"))
        lines[-1:] = [lines[-1] + first, *more]
        if inline is not None:
            lines[-1] += Markup("<code>{}</code>").format(_marked(inline, marked))
        elif fenced is not None:
            blocks += [*_paragraphs(lines), Markup("<pre>{}</pre>").format(_marked(fenced, marked))]
            lines = [Markup()]
    return Markup().join([*blocks, *_paragraphs(lines)])


def _paragraphs(lines: Sequence[Markup]) -> Iterator[Markup]:
    """Yields a paragraph for each run of lines that have the same direction."""
    for way, run in groupby(lines, lambda line: direction(line if line.isascii() else line.striptags())):
        if said := Markup("\n").join(run).strip("\n"):
            yield Markup('<p class="text" dir="{}">{}</p>').format(way, Markup(_BOLD.sub(r"<b>\1</b>", str(said))))


def _marked(text: str, wanted: Collection[str]) -> Markup:
    parts, done = list[str](), 0
    for start, end in spans_of(wanted, text):
        parts += [text[done:start], Markup("<mark>{}</mark>").format(text[start:end])]
        done = end
    return Markup().join([*parts, text[done:]])


def cited(text: str, cite: str) -> Markup:
    """Links each id in the text to `cite` with that id at its end."""
    html, linked = escape(text), Markup('<a class="id" href="{0}{1}">[{1}]</a>')
    return Markup(_CITED.sub(lambda found: linked.format(cite, found[1]), html)) if cite else html


def markdown(text: str, cite: str = "") -> Markup:
    tokens = _MARKDOWN.parse(text)
    for place, token in enumerate(tokens):
        if token.type == "inline" and direction(token.content) == "rtl":
            # In a tight list the paragraph is not printed, so its item carries the direction.
            tokens[place - 1 - tokens[place - 1].hidden].attrSet("dir", "rtl")
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {"cite": cite}))


def _with_stars_only(state: StateInline, silent: bool) -> bool:
    """Takes only stars for emphasis, since underscores belong to names such as __init__.py."""
    return state.src[state.pos] == "*" and emphasis.tokenize(state, silent)


def _text(_renderer: Any, tokens: Sequence[Token], place: int, _options: Any, given: dict[str, str]) -> str:
    return str(cited(tokens[place].content, given["cite"]))


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Allows only web links, since a path in a checkout would lead nowhere from here."""
        return url.lower().startswith(("https://", "http://"))


# Raw HTML stays text, and an image would tell its host who is reading.
_MARKDOWN = _Markdown("commonmark", {"html": False, "breaks": True}).disable(["image", "reference"]).enable("table")
_MARKDOWN.inline.ruler.at("emphasis", _with_stars_only)
_MARKDOWN.add_render_rule("text", _text)
