"""Values that are assigned to a label: in settings, code, headers, flags and forms."""

from collections.abc import Iterator, Sequence

from backstory.text.redact.labels import Kind, Label, kind_of, words_of
from backstory.text.redact.spans import MARK, QUOTED, Match, Pattern, Span, without_quotes
from backstory.text.redact.values import EVERYDAY, Shape, describes, is_commit_or_uuid, is_password, shape_of

# What stands between a label and its value.
_LINK = Pattern(
    r"""(?x)
      (?P<field>
        # The value is a field of its own: in JSON, YAML, XML or a Terraform variable.
          \\?["']?,?\s{1,40}+\\?["']?(?:value|default|content)\\?["']?[ ]?[:=][ ]?(?:[|>]-?\s++)?
        | ["']?(?:[ ]\w{1,20}+="[^"<>]{0,100}+"){0,3}+[ ]?/?>(?:\s{0,40}+<value>)?(?=[^<\s]{1,200}+</)
        | </(?:key|name)>\s{0,40}+<(?:string|value)> | >\s{0,40}+(?:<!\[CDATA\[)?(?=[^<\s]{1,200}+\s{0,40}+</)
        | "[ ]\{(?:[^{}]{0,200}?\s)default[ ]{0,20}+=[ ]?
        # The fallback for a variable.
        | ["'][)\]][ ](?:\|\||\?\?|or)[ ](?=["']) | [ ](?:\|\||\?\?)[ ](?=["'])
        # The answer to the agent's question.
        | [^\n”“]{0,80}+”:[ ] )
    # getenv("NAME", "VALUE") and setPassword("VALUE").
    | (?P<argument> ["'],[ ]?(?:default=)?(?=["'][^\n"']{1,200}+["'][ ]?\)) | \((?=["'][^\n"']{1,200}+["']\)) )
    # In the next line: quoted, alone there, or in a YAML block.
    | (?P<below> ["']?(?:[ ]is)?\*{0,2}[ ]?[:：=]\*{0,2}[ ]{0,9}+(?:(?P<block>[|>][+-]?)|\\|\#[ ][^\n]{0,80}+)?
        \r?\n\s{0,40}+(?:```\w{0,10}+\n|-[ ])?(?=["']|[^\s:]{1,2000}+[ ]?(?:\r?\n|$)|(?<=[ ])(?(block)|(?!))) )
    # A sign, perhaps after a remark in brackets or a type.
    | (?P<sign> \\?["'`]?\]?\*{0,2}(?:[ ]\([^()\n]{1,30}+\))?
        (?::[ ]?&?[Ss]tr(?:ing)?(?=[ ]=)|[ ]string(?=[ ]=)|\[\])?[ \t]{0,40}+
        (?:=>|:=|\?=|:-(?=\w)|=(?![=~])|===?(?=[ ]?["'])|:(?!:|[a-z]++:`)|：|＝|<-)(?:\*\*)?[ \t]{0,40}+ )
    | (?P<cell> [`*]{0,2}[ ]{1,40}+\|[ ]{0,40}+(?=[^\s|]{1,200}+[ ]{0,40}+\|) )
    | (?P<space> [ \t]{1,40}+ )"""
)
# An unquoted value ends at the next parameter of a URL or connection string, and where another script begins.
_VALUE = Pattern(
    r"(?:(?i:bearer|basic|token|api-?key|bot) (?=\S{6})|(?<=[nN]: )[A-Z][\w-]{1,20}+ (?=[\w+/=.-]{16}))?"
    rf"(?P<value>(?:(?<![^\s=(])[bru])?(?P<quoted>{QUOTED})"
    r"""|(?:[^\s&;,"'<\\\u3000-\u9fff\uff00-\uffef]|[&;,](?![A-Za-z_ ]{1,30}+=|["'\s])"""
    r"""|["'](?=\w)|<(?!/)|\\(?![n"])){1,4000}+)"""
)
# For a label inside what was just read as a value: reading to the end again for each would take quadratic time.
_SHORT_VALUE = Pattern(rf"(?P<value>(?P<quoted>{QUOTED})|[\w+/.~!@#$%^*-]{{1,200}}+=*+)")
_SCHEME = Pattern(r"(?i)(?:bearer|basic|token|api-?key|bot) (?=\S++$)")
_LINE_ENDS = Pattern(r"""\.?["'`]?[ \t]*+(?:$|[\r\n#|<，。]|\\n|//)|[;&,]\w| \w++=|;[A-Z]|, \w++:""")
_REST_OF_BLOCK = Pattern(r"[^\n]*+(?:\n[ \t]++[^\s:]++(?=\n|$))*+")
_PLACEHOLDER = Pattern(r"<[\w -]{1,60}+>")
_SHORTEST = {Kind.PASSWORD: 3, Kind.SECRET: 6, Kind.PASS: 4, Kind.TOKEN: 6, Kind.LOGIN: 8, Kind.PIN: 3, Kind.KEY: 10}
_NEXT_ITEM = Pattern(r"""["']?\n[ \t]*+- ["']?([^\s"':]++)(?=["']?(?:\n|$))""")
_ALONE_IN_ITS_LINE = Pattern(r"""[ \t]++(?:"[^"\s]++"|'[^'\s]++');?(?:\r?\n|$)""")
_CODE_WORD = Pattern(
    r"(?i)^(?!my|super|very|top).*?(?:pass|pw|secret|token|key|cred|env|str|val|self|this|hash|input|user|conf|arg|opt"
    r"|data|new|form|field|var|req|param|text|type|prop|setting)"
)
_TYPE = Pattern(
    r"(?:Str|String|Field|Type|Input|Hash|Config|Value|Buffer|Bytes|Array|Data|Box|Control|Schema|Policy|Ref|Options?"
    r"|Props|Error|Like|Sequence|Text|er|or)$|^(?:Hashed|Plain|Raw|Encrypted|Secure|New|User|Valid)"
)
_MESSAGE = Pattern(
    r"(?i)^(?-i:[A-Z]).*?(?:pass|token|key)|[.?:]$|[{$]|\b(?:must|should|required|invalid|enter|please|least|your"
    r"|characters|not|missing|incorrect|wrong|too|cannot|for|used?|the \w+ (?:of|to))\b"
)
_DENSE = Pattern(r"[A-Za-z]\d++[A-Za-z]|\d[A-Za-z]++\d|[A-Za-z\d][!@#%^&*]|^\d{3,}+-\d{3}")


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
    """Tells whether a label needs no sign: `--password VALUE`, `ENV DB_PASSWORD VALUE`, `storePassword "VALUE"`."""
    if label.name.startswith("-"):
        return not label.name.startswith(("--no-", "--ask-", "--prompt-"))
    if label.kind is Kind.PASSWORD and _ALONE_IN_ITS_LINE.re.match(text, label.end) and _begins_a_line(text, label):
        return True
    if label.name == "AUTH":
        return True  # Redis.
    if label.kind not in (Kind.PASSWORD, Kind.SECRET, Kind.TOKEN):
        return False
    before = text[max(0, label.start - 12) : label.start]
    return (
        before.endswith(("ENV ", "set ", "setx ", "setenv ", "--global ", "set -x ", "set -gx ", "#define "))
        or label.name == "requirepass"
    )


def _begins_a_line(text: str, label: Label) -> bool:
    return not text[max(0, label.start - 20) : label.start].rpartition("\n")[2].strip()


def _span_of(text: str, found: Match, link: Match) -> Span:
    if found["quoted"]:
        start, end = without_quotes(text, *found.span("quoted"))
        scheme = _SCHEME.re.match(text, start, end)
        return scheme.end() if scheme else start, end
    if link["block"] and (block := _REST_OF_BLOCK.re.match(text, found.start("value"))):
        return block.span()
    value = found["value"].removesuffix("]]>").lstrip("\"'`")
    start = found.start("value") + found["value"].find(value)
    return start, start + len(value.rstrip(",;.:)]}\"'`"))


def _is_secret(text: str, label: Label, link: Match, found: Match, span: Span) -> bool:
    value, kind, quoted = text[span[0] : span[1]], label.kind, bool(found["quoted"])
    if len(value) < _SHORTEST[kind] or (not quoted and value[0] == "<" and _PLACEHOLDER.re.match(text, span[0])):
        return False
    shape = shape_of(value.partition("\n")[0])
    if shape is Shape.STAND_IN or MARK[:-1] in value:
        return False
    literal = _is_literal(text, label, link)
    if label.name.lower() == "cookie" and "=" in value.rstrip("="):
        return False  # Each cookie's value is found by itself, and its name stays.
    if kind is Kind.KEY:
        named = label.name.lower() not in ("key", "keys", "session", "tokens")
        if is_commit_or_uuid(value):
            return named and shape is Shape.OPAQUE and not label.name.lower().endswith("id")
        return shape is Shape.OPAQUE or (shape is Shape.MIXED and named and _is_dense(value, 10))
    if kind is Kind.PIN:
        return len(value) >= (3 if "cv" in label.name.lower() else 4) and (shape is Shape.NUMBER or _is_dense(value, 6))
    if kind is Kind.LOGIN:
        return (
            ("cred" in label.name.lower() or link[0] == "=")
            and "user" not in label.name.lower()
            and (shape is Shape.OPAQUE or (shape is Shape.MIXED and _is_dense(value, 8)))
        )
    if shape is Shape.OPAQUE:
        return True
    if shape is Shape.MIXED:
        if kind is Kind.TOKEN and not literal and not is_password(value):
            return False
        if kind is Kind.PASS:
            return len(value) >= 6 and any(map(str.isalpha, value))
        return kind is Kind.PASSWORD or "/" not in value or _is_dense(value, 6)
    if shape is Shape.NUMBER:
        return len(value) >= {Kind.PASSWORD: 3, Kind.PASS: 5}.get(kind, 8)
    if link.lastgroup in ("argument", "cell") and not (label.name.isupper() or "set" in words_of(label.name)):
        return False
    return _is_secret_in_words(text, label, value, shape, literal=literal, quoted=quoted, link=link[0], end=span[1])


def _is_literal(text: str, label: Label, link: Match) -> bool:
    """Tells whether a bare value is literal, as in a shell, .env file, URL or connection string, or after a flag."""
    if link.lastgroup == "space":
        return label.name != "AUTH"
    is_parameter = label.start > 0 and text[label.start - 1] in ";?&"
    return link[0] == "=" and (label.name.isupper() or label.name[0] == "-" or is_parameter)


def _is_secret_in_words(
    text: str, label: Label, value: str, shape: Shape, *, literal: bool, quoted: bool, link: str, end: int
) -> bool:
    """Judges a value of words by where it stands, since words are as often a variable, a type or a message."""
    kind, words = label.kind, words_of(value)
    if value.lower() in EVERYDAY and not (kind is Kind.PASSWORD and value in ("secret", "pass")):
        return False
    if (
        words
        and not value[-1].isdigit()
        and set(words) <= set(words_of(label.name))
        and not (literal and shape is Shape.WORD)
    ):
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
        return not (value.istitle() and kind_of(value)) and (kind is Kind.PASSWORD or len(value) >= 6)
    if not _LINE_ENDS.re.match(text, end):
        return False
    if shape is Shape.NAME:
        if "-" in value:
            return kind is Kind.PASSWORD or (kind is Kind.SECRET and label.name.lower() != "secret")
        if kind is not Kind.PASSWORD or " = " in link or (link != "=" and text.startswith((",", ";"), end)):
            return False
        return not (_TYPE if value[0].isupper() else _CODE_WORD).re.search(value)
    # `Password: optional` is a line of prose, and `password: wonderful` one of YAML.
    in_prose = text[label.start : label.start + 2].istitle() or not label.name.isascii()
    if value.endswith(("ed", "ing")) or (in_prose and describes(value)):
        return False
    if " = " in link:
        # An INI file begins the line with the name. Code indents it, or names an object first.
        begins_line = label.start == 0 or text[label.start - 1] == "\n"
        return kind is not Kind.PASS and begins_line and "." not in label.name and not _CODE_WORD.re.match(value)
    return kind is Kind.PASSWORD or (len(value) >= 6 and value.islower())


def _is_dense(value: str, least: int) -> bool:
    """Tells whether a value is long and dense, unlike words with a number between them such as `user:42:cart`."""
    return len(value) >= least and _DENSE.re.search(value) is not None
