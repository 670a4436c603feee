"""Stored text as HTML. Whatever it holds stays text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from markupsafe import Markup, escape

from backstory.text.terms import Sought

_CODE = re.compile(r"(?:^|\n)```[^`\n]*\n(.*?)(?:\n```[ \t]*(?:\n|\Z)|\Z)|(?<!`)`([^`\n]+)`(?!`)", re.DOTALL)
_BOLD = re.compile(r"(?<![\w*/(])\*\*(?=[\w<])([^*\n]+)(?<=\S)\*\*")
_CITED = re.compile(r"\[([0-9a-f]{8})\]")
_NOTHING = Sought("")


def direction(text: str) -> str:
    """Returns the direction of most words. A browser goes by the first letter, which may be in a name like API."""
    if text.isascii():
        return "ltr"
    kinds = Counter(unicodedata.bidirectional(word[0]) for word in re.findall(r"\w+", text))
    return "rtl" if kinds["R"] + kinds["AL"] >= max(kinds["L"], 1) else "ltr"


def as_typed(text: str, sought: Sought = _NOTHING) -> Markup:
    """Renders text with only code and bold set apart, in place of the characters that mark them."""
    return _set_apart(text, sought, keeps_marks=False)


def verbatim(text: str, sought: Sought = _NOTHING) -> Markup:
    """Renders every character, since what looks like Markdown may be a script."""
    return _set_apart(text, sought, keeps_marks=True)


def _set_apart(text: str, sought: Sought, *, keeps_marks: bool) -> Markup:
    blocks, lines, done = list[Markup](), [Markup()], 0
    for code in (*_CODE.finditer(text), None):
        first, *more = (marked(line, sought) for line in text[done : code.start() if code else None].split("\n"))
        lines[-1:] = [lines[-1] + first, *more]
        if code:
            inside, done = marked(code[0].strip("\n") if keeps_marks else code[1] or code[2] or "", sought), code.end()
            if code[2]:
                lines[-1] += Markup("<code>{}</code>").format(inside)
            else:
                blocks += [*_paragraphs(lines, keeps_marks), Markup("<pre>{}</pre>").format(inside)]
                lines = [Markup()]
    return Markup().join([*blocks, *_paragraphs(lines, keeps_marks)])


def _paragraphs(lines: Sequence[Markup], keeps_marks: bool) -> Iterator[Markup]:
    """Yields a paragraph for each run of lines that have the same direction."""
    for way, run in groupby(lines, lambda line: direction(line if line.isascii() else line.striptags())):
        if said := Markup("\n").join(run).strip("\n"):
            said = said if keeps_marks else Markup(_BOLD.sub(r"<b>\1</b>", str(said)))
            yield Markup('<p class="text" dir="{}">{}</p>').format(way, said)


def marked(text: str, sought: Sought) -> Markup:
    parts, done = list[str](), 0
    for start, end in sought.spans(text):
        parts += [text[done:start], Markup("<mark>{}</mark>").format(text[start:end])]
        done = end
    return Markup().join([*parts, text[done:]])


def cited(text: str, cite: str) -> Markup:
    """Links each id in the text to `cite` with that id at its end."""
    html, linked = escape(text), Markup('<a class="id" href="{0}{1}">[{1}]</a>')
    return Markup(_CITED.sub(lambda found: linked.format(cite, found[1]), html)) if cite else html


def markdown(text: str, cite: str = "", sought: Sought = _NOTHING) -> Markup:
    tokens = _MARKDOWN.parse(text)
    for place, token in enumerate(tokens):
        if token.type == "inline" and direction(token.content) == "rtl":
            # In a tight list the paragraph is not printed, so its item carries the direction.
            tokens[place - 1 - tokens[place - 1].hidden].attrSet("dir", "rtl")
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {"cite": cite, "sought": sought}))


def _with_stars_only(state: StateInline, silent: bool) -> bool:
    """Takes only stars for emphasis, since underscores belong to names such as __init__.py."""
    return state.src[state.pos] == "*" and emphasis.tokenize(state, silent)


def _text(_renderer: Any, tokens: Sequence[Token], place: int, _options: Any, given: dict[str, Any]) -> str:
    return str(cited(marked(tokens[place].content, given["sought"]), given["cite"]))


def _code(_renderer: Any, tokens: Sequence[Token], place: int, _options: Any, given: dict[str, Any]) -> str:
    code = Markup("<code>{}</code>").format(marked(tokens[place].content, given["sought"]))
    return str(Markup("<pre>{}</pre>").format(code) if tokens[place].block else code)


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Allows only web links, since a path in a checkout would lead nowhere from here."""
        return url.lower().startswith(("https://", "http://"))


# Raw HTML stays text, and an image would tell its host who is reading. A backslash is most often part of a path.
_MARKDOWN = _Markdown("commonmark", {"html": False, "breaks": True}).enable("table")
_MARKDOWN.disable(["image", "reference", "escape", "entity"])
_MARKDOWN.inline.ruler.at("emphasis", _with_stars_only)
_MARKDOWN.add_render_rule("text", _text)
for _kind in ("code_inline", "code_block", "fence"):
    _MARKDOWN.add_render_rule(_kind, _code)
