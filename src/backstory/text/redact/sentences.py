"""Values that a label announces in prose, in any language: the label is near, and the value looks the part."""

from collections.abc import Iterator, Sequence

from backstory.text.redact.labels import Kind, Label
from backstory.text.redact.spans import MARK, Match, Pattern, Span
from backstory.text.redact.values import EVERYDAY, OPAQUE_LENGTH, Shape, is_commit_or_uuid, is_password, shape_of

# How many characters may stand between a label and its value: about a clause after it, and a few words before it.
REACH, REACH_BACK = 90, 60

_APART = r"""\s"'`“”„«»‘’\u3000-\u9fff\uac00-\ud7af\uff00-\uffef\u0e00-\u0e7f"""
# Plain words are passed over here, where it is cheap.
_TOKEN = Pattern(
    rf"(?<![^{_APART}])(?=[^{_APART}]{{0,40}}?(?:[\d!@#$%^&*]|[a-z][A-Z])|[^{_APART}]{{20}})[^{_APART}]{{3,}}+"
)
# The sentence goes on in the next line after a colon, and in the next sentence with "It is" or "Here it is".
_SENTENCE_ENDS = Pattern(r"(?<![:：\n`])\n|(?<=[^`]`)\n|[.;] (?!(?i:it|here|the new|new|use|try))(?=[A-Z])|。|[{}]|\\n")
_IS = "is|was|are|be|ist|lautet|es|est|é|è|är|er|jest|je|adalah|là|это|будет|है|هي|هو|היא"
_INTRODUCED = Pattern(
    rf"(?i)(?:(?:\b(?:{_IS}|to|it['’]s|now|use|try|auf|en|por|a|para|на)|['’]s|\s[-–—]|[-=]>|→|\s=)\s|[:：是为為はをが는은]|改成)"
    r"""\s*+(?:```\w*+\s)?["'`“„«「*]*+$"""
)
# "The password for db01" and "the token fix in commit …" name something else.
_ANOTHER_THING = Pattern(
    r"(?i)\b(?:for|of|on|in|at|by|into|via|see|since|under|für|von|de|du|del|do|da|pour|для|от|user(?:name)?:?|host:?"
    r"""|server|branch|ticket|table|ssid:?|network)\s["'`]?$"""
)
_IDENTIFIER = Pattern(
    r"(?i)(?:\b|_)(?:commits?|sha\d*|hash|checksum|digest|fingerprint|u?u?id|sid|request|trace|revision|rev|etag|md5"
    r"|merged?|fix(?:ed)?|revert(?:ed)?|build|job|run|address|image|container|version|public)\b"
)
_GIVEN_AS = Pattern(
    rf"""(?i)["'`”]?,? (?:(?:in|into|for) (?:[\w.-]++ ){{1,3}})?(?:{_IS}|as|als|como|comme|come|как|for) (?:[\w'’-]++ ){{0,4}}$|["'`]? ?(?:\(|<-+ ?|作为|が)$"""
)
_NOT_PROSE = Pattern(
    r"[A-Za-z_]{2}=|://|\]\(|^[<\[@#]|[a-z]{2}/[a-z.]{2,}+/|\[[\w-]{3,}\]|^\w++:[a-z]++$|^[a-z]++\(|^[A-Z]++-\d++$"
)
_USER_AND = Pattern(
    r"""(?x) (?<![^\s:：(`"'\u3000-\u9fff]) [\w.@+\\-]{2,60}+ [`"']?
    (?: (?P<spaced>[ ]/[ ]) | [/:] | ,?[ ](?:and|with|using|und|y|et|e|и|\|)[ ] | ,[ ] ) [`"']?
    (?=(?P<value>[^\s`"'\u3000-\u9fff\uff00-\uffef]{3,100}+))"""
)
_PLAIN_WORD = Pattern(
    r"""(?x) (?:[ ](?:for|of|to|on)(?:[ ][\w.@/-]{1,40}+){1,4}?)? (?:[ ](?:is|was)(?:[ ](?:now|just|still))?:?[ ]|[是为は][ ]?)
      (?: ["“'`](?P<quoted>[^\n"”'`]{3,80}+)["”'`] | (?P<word>[A-Za-z-]{5,60}+)(?=[.!]?(?:$|\n)|[.,][ ]|[，。で]) )
    | (?:[ ]is[ ]|:[ ]|[ ]?=[ ]?)(?P<words>[a-z]{3,12}+(?:[ ][a-z]{3,12}+){2,9}+)(?=\.?(?:$|\n))"""
)
_DESCRIPTION = Pattern(
    r"(?i)(?:ed|ing|ble|ly|al|ive|ous|less|ful|ent|ant|ary|ic|ate|where|thing)$|pass|^(?:auto|non|un)"
)
_UNIT = Pattern(r"(?i) ?(?:char|bit|byte|iter|round|sec|ms|time|user|row|day|digit|token|line)")


def announced(text: str, labels: Sequence[Label]) -> Iterator[Span]:
    # Each stretch of text is read once for each kind of label, however many labels stand before it.
    read: dict[Kind, int] = {}
    previous, candidate = 0, -1
    for label in labels:
        kind, _, start, end = label
        if kind is Kind.PASSWORD and (words := _PLAIN_WORD.re.match(text, end)) and _are_secret(label, words):
            yield words.span(str(words.lastgroup))
        if start - previous > 8:
            yield from _before(text, label, max(previous, start - REACH_BACK))
        previous = end
        if candidate < end:
            token = _TOKEN.re.search(text, end)
            candidate = token.start() if token else len(text) + REACH
        if (candidate >= end + REACH and kind is not Kind.LOGIN) or end + REACH // 2 < read.get(kind, 0):
            continue
        stop = _SENTENCE_ENDS.re.search(text, end, end + REACH)
        limit = stop.start() if stop else end + REACH
        if kind is Kind.LOGIN:
            yield from _after_a_user(text, label, limit)
        elif candidate < limit:
            yield from _after(text, label, max(candidate, read.get(kind, 0)), limit)
        read[kind] = limit


def _after(text: str, label: Label, start: int, limit: int) -> Iterator[Span]:
    for token in _TOKEN.re.finditer(text, start, limit + 400):
        if token.start() >= limit:
            return
        begin, end = _trimmed(text, *token.span())
        if end - begin >= (3 if "cv" in label.name.lower() else 4) and _fits(
            label, text[begin:end], text[label.end : begin], text[end : end + 8]
        ):
            yield begin, end


def _before(text: str, label: Label, start: int) -> Iterator[Span]:
    """As in "use VALUE as the password"."""
    if label.kind not in (Kind.LOGIN, Kind.PIN) and (link := _GIVEN_AS.re.search(text, start, label.start)):
        stretch = text[max(0, link.start() - 200) : link.start()]
        value = stretch.rpartition(" ")[2].rpartition("\n")[2].lstrip("\"'`“(")
        if len(value) >= 6 and not is_commit_or_uuid(value) and _fits(label, value, "  ", ""):
            yield link.start() - len(value), link.start()


def _trimmed(text: str, start: int, end: int) -> Span:
    token = text[start:end]
    start += len(token) - len(token.lstrip("(:=").removeprefix("**"))
    return start, start + len(text[start:end].rstrip(".,;:)?").removesuffix("**"))


def _fits(label: Label, value: str, between: str, following: str) -> bool:
    kind = label.kind
    wants_password = kind in (Kind.PASSWORD, Kind.PASS)
    if (kind is Kind.KEY and len(value) < OPAQUE_LENGTH) or MARK[:-1] in value or _NOT_PROSE.re.search(value):
        return False
    shape = shape_of(value)
    if shape not in (Shape.NUMBER, Shape.MIXED, Shape.OPAQUE):
        return False
    adjacent = len(between) < 3 and between != "  " and not between.strip(" `'\"")
    introduced = _INTRODUCED.re.search(between[-24:]) is not None
    if kind is Kind.PIN:
        is_code = shape is Shape.NUMBER or (value.replace("-", "").isalnum() and "code" in label.name.lower())
        return is_code and len(between) < 40 and (introduced or (adjacent and label.name != "pin"))
    if shape is Shape.NUMBER:
        near = len(between) < 30 and len(value) >= 4 and (introduced or (adjacent and len(value) >= 6))
        return kind is Kind.PASSWORD and near and "port" not in between and not _UNIT.re.match(following)
    if _ANOTHER_THING.re.search(between[-12:]) or _IDENTIFIER.re.search(between[-30:]):
        return False
    if shape is Shape.OPAQUE:
        if is_commit_or_uuid(value):
            if adjacent and kind is not Kind.KEY and "-" not in value:
                return True
            return introduced and (kind is not Kind.KEY or len(between) > 2 or (between == ": " and "-" not in value))
        return value.count("/") < 3 and not ("/" in value and "." in value)
    if not wants_password:
        # Too short to be sure by itself, so it must be both introduced and random.
        return kind is not Kind.KEY and introduced and len(between) < 40 and is_password(value) and len(value) >= 8
    if kind is Kind.PASS and label.name.lower() == "pass" and not (adjacent or (introduced and len(between) < 8)):
        return False
    if introduced:
        return len(value) >= 6 and any(map(str.isalpha, value)) and (is_password(value) or len(between) < 8)
    return is_password(value) and not is_commit_or_uuid(value)


def _after_a_user(text: str, label: Label, limit: int) -> Iterator[Span]:
    """As in "the creds are admin / VALUE"."""
    for pair in _USER_AND.re.finditer(text, label.end, limit + 100):
        if pair.start() >= limit:
            return
        start, end = _trimmed(text, *pair.span("value"))
        value = text[start:end]
        if len(value) < 4 or MARK[:-1] in value or _NOT_PROSE.re.search(value):
            continue
        shape = shape_of(value)
        between = text[label.end : pair.start()]
        if shape in (Shape.MIXED, Shape.OPAQUE):
            if is_password(value) and not is_commit_or_uuid(value) and "/" not in value:
                yield start, end
        elif shape in (Shape.WORD, Shape.NUMBER) and value.lower() not in EVERYDAY:
            is_pair = pair["spaced"] or (pair[0].startswith(("admin", "root")) and " " not in pair[0])
            if is_pair and label.name.lower() != "account" and (_INTRODUCED.re.search(between) or between == " with "):
                yield start, end


def _are_secret(label: Label, words: Match) -> bool:
    """As in "the password is tangerine", but not "the password is wrong"."""
    if value := words["quoted"]:
        return value.lower() not in EVERYDAY and shape_of(value) not in (Shape.STAND_IN, Shape.CODE, Shape.TERM)
    if value := words["word"]:
        return value.count("-") > 2 or not (value.lower() in EVERYDAY or _DESCRIPTION.re.search(value))
    phrase, name = words["words"].split(), label.name.lower()
    return "pass" in name and len(phrase) >= (3 if "phrase" in name else 4) and EVERYDAY.isdisjoint(phrase[1:])
