"""Columns whose heading names a secret: in Markdown, CSV, a database client's output and SQL's INSERT."""

from collections.abc import Iterator, Sequence

from backstory.text.redact.labels import Kind, Label, kind_of
from backstory.text.redact.spans import Pattern, Scan, Span, without_quotes
from backstory.text.redact.values import EVERYDAY, Shape, shape_of

_LONGEST_HEADING = 300
_ENDS_A_HEADING = Pattern(r"""[ *`"]{0,40}+(?:[|,;\t]|\r?\n(?=[^\n|,;\t]{0,200}+[|,;\t]))""")
_HEADING = Pattern(r"[\w-]{1,30}+(?: [\w-]{1,20}+){0,2}")
_RULE = Pattern(r"[-:|+= ]++\r?")
_INSERT = Pattern(r"(?i)insert into \S{1,80}? ?\(([^()]{1,300}+)\)\s++values\s*+((?:\([^()]++\)[,\s]*+)++)", "insert")
_ROW = Pattern(r"\(([^()]++)\)")
_FIELD = Pattern(r"'[^']*+'|[^,\s][^,]*+")


def in_columns(scan: Scan, labels: Sequence[Label]) -> Iterator[Span]:
    text = scan.text
    read = 0
    for label in labels:
        if label.start >= read and label.kind is not Kind.LOGIN and _ENDS_A_HEADING.re.match(text, label.end):
            start = text.rfind("\n", read, label.start) + 1 or read
            spans, read = _under_heading(text, start)
            yield from spans
    for insert in scan.matches(_INSERT):
        kinds = [_kind_of_heading(name) for name in insert[1].split(",")]
        for row in _ROW.re.finditer(text, *insert.span(2)):
            for kind, field in zip(kinds, _FIELD.re.finditer(text, *row.span(1)), strict=False):
                if field[0][0] == "'":
                    yield from _in_cell(text, kind, field.start(), field[0])


def _under_heading(text: str, start: int) -> tuple[list[Span], int]:
    """Returns the secrets below the line that begins at `start`, and where the table ends."""
    end = _line_end(text, start)
    heading = text[start:end]
    separator = next((mark for mark in "|\t,;" if mark in heading), None)
    if not separator or len(heading) > _LONGEST_HEADING:
        return [], end + 1
    kinds = [_kind_of_heading(name) for name in heading.split(separator)]
    # In code, one line with a comma follows another. A CSV file has no space after its commas.
    if not any(kinds) or (separator in ",;" and (f"{separator} " in heading or heading.endswith(separator))):
        return [], end + 1
    spans: list[Span] = []
    while end < len(text):
        line = text[end + 1 : _line_end(text, end + 1)]
        cells, at = line.split(separator), end + 1
        if not _RULE.re.fullmatch(line):
            if len(cells) != len(kinds):
                break
            for kind, cell in zip(kinds, cells, strict=True):
                spans += _in_cell(text, kind, at, cell)
                at += len(cell) + 1
        end += len(line) + 1
    return spans, end + 1


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end


def _kind_of_heading(heading: str) -> Kind | None:
    name = heading.strip(' *`"\r\n')
    return kind_of(name) if _HEADING.re.fullmatch(name) else None


def _in_cell(text: str, kind: Kind | None, at: int, cell: str) -> Iterator[Span]:
    if kind is None or not cell.strip():
        return
    start, end = without_quotes(text, at + len(cell) - len(cell.lstrip()), at + len(cell.rstrip()))
    value = text[start:end]
    shape = shape_of(value)
    if kind is Kind.PASSWORD:
        is_secret = shape not in (Shape.STAND_IN, Shape.PHRASE, Shape.CODE) and value.lower() not in EVERYDAY
    elif kind is Kind.PIN:
        is_secret = shape is Shape.NUMBER and len(value) >= 4
    else:
        is_secret = shape is Shape.OPAQUE or (
            shape is Shape.MIXED and len(value) >= 8 and kind not in (Kind.KEY, Kind.LOGIN)
        )
    if is_secret:
        yield start, end
