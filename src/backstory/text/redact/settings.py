"""Values that are assigned to a label: in settings, code, headers, flags and forms."""

from collections.abc import Iterator, Sequence

from backstory.text.redact.labels import Kind, Label, kind_of, words_of
from backstory.text.redact.spans import MARK, QUOTED, Match, Pattern, Span, without_quotes
from backstory.text.redact.values import EVERYDAY, Shape, is_commit_or_uuid, is_password, shape_of

_LINK = Pattern(
    r"""(?x)
      (?P<field> \\?["']?,?\s{1,40}+\\?["']?(?:value|default|content)\\?["']?[ ]?[:=][ ]?  # The value is a field of its own.
        | ["']\s{0,3}+/?>(?:\s{0,40}+<value>)?(?=[^<\s]{1,200}+</) | </(?:key|name)>\s{0,40}+<(?:string|value)>
        | >\s{0,40}+(?:<!\[CDATA\[)?(?=[^<\s]{1,200}+\s{0,40}+</)
        | "[ ]\{(?:[^{}]{0,200}?\s)default[ ]{0,20}+=[ ]?  # A Terraform variable.
        | ["'][)\]][ ](?:\|\||\?\?|or)[ ](?=["']) | [ ](?:\|\||\?\?)[ ](?=["'])  # A fallback.
        | [^\n”“]{0,80}+”:[ ] )  # The answer to the agent's question.
    | (?P<argument> ["'],[ ]?(?:default=)?(?=["'][^\n"']{1,200}+["'][ ]?\)) | \((?=["'][^\n"']{1,200}+["']\)) )
    | (?P<below> ["']?(?:[ ]is)?\*{0,2}[ ]?[:：=]\*{0,2}[ ]{0,9}+(?:(?P<block>[|>][+-]?)|\\)?\r?\n\s{0,40}+
        (?:```\w{0,10}+\n|-[ ])?(?=["']|[^\s:]{1,2000}+[ ]?(?:\r?\n|$)|(?<=[ ])(?(block)|(?!))) )
    | (?P<sign> \\?["'`]?\]?\*{0,2}(?:[ ]\([^()\n]{1,30}+\))?(?::[ ]?&?(?:[Ss]tr|[Ss]tring)(?=[ ]=)|[ ]string(?=[ ]=)|\[\])?
        [ \t]{0,40}+(?:=>|:=|\?=|:-(?=\w)|=(?![=~])|===?(?=[ ]?["'])|:(?!:)|：|＝|<-)(?:\*\*)?[ \t]{0,40}+ )
    | (?P<cell> [`*]{0,2}[ ]{1,40}+\|[ ]{0,40}+(?=[^\s|]{1,200}+[ ]{0,40}+\|) )
    | (?P<space> [ \t]{1,40}+ )"""
)
# An unquoted value ends at the next parameter of a URL or connection string, and where another script begins.
_VALUE = Pattern(
    r"(?P<scheme>(?i:bearer|basic|token|api-?key|bot|ssws|key|negotiate|ntlm) (?=\S{6}))?"
    rf"(?P<value>(?:(?<![^\s=(])[bru])?(?P<quoted>{QUOTED})"
    r"""|(?:[^\s&;,"'<\\\u3000-\u9fff\uff00-\uffef]|[&;,](?![A-Za-z_ ]{1,30}+=|["'\s])|["'](?=\w)|<(?!/)|\\(?![n"])){1,4000}+)"""
)
# For a label inside what was just read as a value: reading to the end again for each would take quadratic time.
_SHORT_VALUE = Pattern(rf"(?P<scheme>(?!))?(?P<value>(?P<quoted>{QUOTED})|[\w+/.~!@#$%^*-]{{1,200}}+=*+)")
_SCHEME = Pattern(r"(?i)(?:bearer|basic|token|api-?key|bot) (?=\S++$)")
_LINE_ENDS = Pattern(r"""\.?["'`]?[ \t]*+(?:$|[\r\n#|<，。]|\\n|//)|[;&,]\w| \w++=|;[A-Z]|, \w++:""")
_REST_OF_BLOCK = Pattern(r"[^\n]*+(?:\n[ \t]++[^\s:]++(?=\n|$))*+")
_PLACEHOLDER = Pattern(r"<[\w -]{1,60}+>")
_SHORTEST = {Kind.PASSWORD: 3, Kind.SECRET: 6, Kind.PASS: 4, Kind.TOKEN: 6, Kind.LOGIN: 8, Kind.PIN: 3, Kind.KEY: 10}
_NEXT_ITEM = Pattern(r"""["']?\n[ \t]*+- ["']?([^\s"':]++)(?=["']?(?:\n|$))""")
_CODE_WORD = Pattern(
    r"(?i)pass|pw|secret|token|key|cred|env|str|val|self|this|hash|input|user|config|conf|arg|opt|data|new|form|field|var"
    r"|req|param|text|type|prop|setting"
)
_MESSAGE = Pattern(
    r"(?i)pass|\b(?:token|key|secret is|must|should|required|invalid|enter|please|least|your|characters|not|missing"
    r"|incorrect|wrong|too|cannot|for|used?|the \w+ (?:of|to))\b|[.?:]$|[{$]"
)


def assigned(text: str, labels: Sequence[Label]) -> Iterator[Span]:
    taken = read = 0
    for label in labels:
        if label.end < taken or not (link := _LINK.re.match(text, label.end)):
            continue
        if link.lastgroup == "space" and not _takes_a_bare_value(text, label):
            continue
        if not (found := (_SHORT_VALUE if label.end < read else _VALUE).re.match(text, link.end())):
            continue
        read = max(read, found.end())
        if found.end() - link.end() < _SHORTEST[label.kind]:
            continue
        start, end = _span_of(text, found, link)
        if start < end and _is_secret(text, label, link, found, (start, end)):
            yield start, end
            taken = end
            # The rest of a list.
            while link["below"] and (item := _NEXT_ITEM.re.match(text, taken)) and shape_of(item[1]) >= Shape.MIXED:
                yield item.span(1)
                taken = item.end()


def _takes_a_bare_value(text: str, label: Label) -> bool:
    """`--password VALUE`, `ENV DB_PASSWORD VALUE` and `requirepass VALUE` need no sign."""
    if label.name.startswith("-"):
        return not label.name.startswith(("--no-", "--ask-", "--prompt-"))
    if label.name == "AUTH":
        return True  # Redis.
    if label.kind not in (Kind.PASSWORD, Kind.SECRET, Kind.TOKEN):
        return False
    before = text[max(0, label.start - 12) : label.start]
    return (
        before.endswith(("ENV ", "set ", "setx ", "setenv ", "--global ", "set -x ", "set -gx ", "#define "))
        or label.name == "requirepass"
    )


def _span_of(text: str, found: Match, link: Match) -> Span:
    if found["quoted"]:
        start, end = without_quotes(text, *found.span("quoted"))
        scheme = _SCHEME.re.match(text, start, end)
        return scheme.end() if scheme else start, end
    if link["block"] and (block := _REST_OF_BLOCK.re.match(text, found.start("value"))):
        return block.span()
    value = found["value"].removesuffix("]]>").lstrip("\"'`")
    start = found.start("value") + found["value"].find(value)
    return start, start + len(value.rstrip(",;.:)}\"'`"))


def _is_secret(text: str, label: Label, link: Match, found: Match, span: Span) -> bool:
    value, kind, quoted = text[span[0] : span[1]], label.kind, bool(found["quoted"])
    if len(value) < _SHORTEST[kind] or (not quoted and value[0] == "<" and _PLACEHOLDER.re.match(text, span[0])):
        return False
    shape = shape_of(value.partition("\n")[0])
    if shape is Shape.STAND_IN or MARK in value:
        return False
    # In a shell or an .env file, and after a flag, every value is a literal.
    literal = (link.lastgroup == "space" and label.name != "AUTH") or (
        link[0] == "=" and (label.name.isupper() or label.name[0] == "-")
    )
    if kind is Kind.KEY:
        named = label.name.lower() not in ("key", "keys", "session", "tokens")
        if is_commit_or_uuid(value):
            return named and shape is Shape.OPAQUE and not label.name.lower().endswith("id")
        return shape is Shape.OPAQUE or (shape is Shape.MIXED and named and _is_dense(value, 10))
    if kind is Kind.PIN:
        return len(value) >= (3 if "cv" in label.name.lower() else 4) and (shape is Shape.NUMBER or _is_dense(value, 6))
    if kind is Kind.LOGIN:
        return "cred" in label.name.lower() and (
            shape is Shape.OPAQUE or (shape is Shape.MIXED and _is_dense(value, 8))
        )
    if shape is Shape.OPAQUE:
        return True
    if shape is Shape.MIXED:
        if kind is Kind.TOKEN and not literal and not is_password(value):
            return False
        if kind is Kind.PASS:
            return len(value) >= 6 and _has_letters(value)
        return kind is Kind.PASSWORD or "/" not in value or _is_dense(value, 6)
    if shape is Shape.NUMBER:
        least = {Kind.PASSWORD: 3, Kind.PASS: 5}.get(kind, 8)
        return len(value) >= least
    if link.lastgroup in ("argument", "cell") and not (label.name.isupper() or "set" in words_of(label.name)):
        return False
    return _is_secret_in_words(text, label, value, shape, literal=literal, quoted=quoted, link=link[0], end=span[1])


def _is_secret_in_words(
    text: str, label: Label, value: str, shape: Shape, *, literal: bool, quoted: bool, link: str, end: int
) -> bool:
    """Words are as often a variable, a type or a message as a secret, so where they stand decides."""
    kind, words = label.kind, words_of(value)
    if value.lower() in EVERYDAY and not (kind is Kind.PASSWORD and value in ("secret", "pass")):
        return False
    if words and set(words) <= {*words_of(label.name), "x"} and not (literal and shape is Shape.WORD):
        return False  # RESET_PASSWORD = "reset_password"
    if shape is Shape.NAME and value.isupper() and "_" in value:
        return False  # The name of a variable.
    if shape is Shape.TERM:
        return kind is Kind.PASSWORD and (literal or quoted) and value.isalnum() and len(value) > 4
    if shape is Shape.PHRASE:
        return kind in (Kind.PASSWORD, Kind.SECRET) and not _MESSAGE.re.search(value)
    if shape is Shape.CODE:
        # `john.smith` is a password, and `user.password` is not.
        return kind is Kind.PASSWORD and value.replace(".", "", 1).isalpha() and not _CODE_WORD.re.search(value)
    if not value.isascii() and not literal:
        return False  # A translation of the label, or a remark.
    if literal:
        return kind is Kind.PASSWORD or kind is Kind.PASS or len(value) >= (6 if link == "=" else 12)
    if kind is Kind.TOKEN:
        return False
    if quoted:
        return not (value.istitle() and _is_a_label(value)) and (kind is Kind.PASSWORD or len(value) >= 6)
    if not _LINE_ENDS.re.match(text, end):
        return False
    if shape is Shape.NAME:
        if "-" in value:
            return kind is Kind.PASSWORD or (kind is Kind.SECRET and label.name.lower() != "secret")
        return kind is Kind.PASSWORD and " = " not in link and not _CODE_WORD.re.search(value)
    if value.endswith(("ed", "ing")):
        return False
    if " = " in link:
        # An INI file begins the line with the name. Code indents it, or names an object first.
        begins_line = label.start == 0 or text[label.start - 1] == "\n"
        return kind is not Kind.PASS and begins_line and "." not in label.name and not _CODE_WORD.re.match(value)
    return kind is Kind.PASSWORD or (len(value) >= 6 and value.islower())


def _is_a_label(value: str) -> bool:
    return kind_of(value) is not None


def _has_letters(value: str) -> bool:
    return any(map(str.isalpha, value))


def _is_dense(value: str, least: int) -> bool:
    """Not words with a number between them, as `user:42:cart` is."""
    return len(value) >= least and _DENSE.re.search(value) is not None


_DENSE = Pattern(r"[A-Za-z]\d++[A-Za-z]|\d[A-Za-z]++\d|[A-Za-z\d][!@#%^&*]|^\d{3,}+-\d{3}")
