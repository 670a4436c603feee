"""Values that a label announces in prose, in any language: the label is near, and the value looks the part."""

from collections.abc import Iterator, Sequence

from backstory.text.redact.labels import Kind, Label
from backstory.text.redact.spans import Match, Pattern, Span
from backstory.text.redact.values import (
    EVERYDAY,
    OPAQUE_LENGTH,
    Shape,
    describes,
    is_commit_or_uuid,
    is_password,
    is_public_id,
    is_surely_a_password,
    shape_of,
)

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
    rf"(?i)(?:(?:\b(?:{_IS}|to|it['’]s|now|use|try|auf|en|por|a|para|на)|['’]s|\s[-–—]|[-=]>|→|\s=)\s"
    r"|[:：是为為はをが는은]|改成)"
    r"""\s*+(?:```\w*+\s)?["'`“„«「*]*+$"""
)
# "The password for db01" and "the token fix in commit …" name something else.
_ANOTHER_THING = Pattern(
    r"(?i)\b(?:for|of|on|in|at|by|into|via|see|since|under|für|von|de|du|del|do|da|pour|для|от|user(?:name)?:?|host:?"
    r"""|server|branch|class|type|import|ticket|table|ssid:?|network|the|my|our)\s["'`]?$"""
)
_IDENTIFIERS = (
    r"(?i)(?:\b|_)(?:commits?|sha\d*|hash|checksum|digest|fingerprint|u?u?id|sid|request|trace|revision|rev|etag|md5"
    r"|merged?|fix(?:ed)?|revert(?:ed)?|build|job|run|address|image|container|version|public)\b"
)
_IDENTIFIER = Pattern(_IDENTIFIERS)
_NAMED_AS_IDENTIFIER = Pattern(rf"""{_IDENTIFIERS}["']?(?: is| was| ?[:=])? ?["'`]?$""")
_STANDS_ALONE = Pattern(
    rf"""(?a)(?<![^{_APART}:(>])(?=[A-Za-z_.!@#$%&*-]{{0,30}}+\d)[\w!@#$%&*-]{{8,128}}+"""
    rf"""(?=[{_APART}|<]|[.,;)?](?:\s|$)|:\w\w\b|$)"""
)
_KEY_LIKE = Pattern(r"[A-Za-z\d]{14}")
_KEYS = frozenset({Kind.SECRET, Kind.TOKEN, Kind.KEY})
# Labels that say nothing about the lines around them.
_TOO_COMMON = frozenset({"pass", "session", "tokens", "user"})
_MAY_BE_GIVEN = Pattern(r"[\d!@#$%^&*]")
_GIVEN_AS = Pattern(
    rf"""(?i)["'`”]?,? (?:(?:in|into|for) (?:[\w.-]++ ){{1,3}})?(?:{_IS}|as|als|como|comme|come|как|for) """
    r"""(?:[\w'’-]++ ){0,4}$|["'`]? ?(?:\(|<-+ ?|作为|が)$"""
)
# An assignment, a URL, a path, markup, a call or a ticket.
_NOT_PROSE = Pattern(
    r"[A-Za-z_]{2}=|://|:$|^_|\$\{|^[a-z]++:`|\]\(|^[<\[@#]|[a-z]{2}/[a-z.]{2,}+/|\[[\w-]{3,}\]|\[redacted"
    r"|^\w++:[a-z]++$|^[a-z]++\(|^[A-Z]++-\d++$"
)
_USER_AND = Pattern(
    r"""(?x) (?<![^\s:：(`"'\u3000-\u9fff]) [\w.@+\\-]{2,60}+ [`"']?
    (?: (?P<spaced>[ ]/[ ]) | [/:] | ,?[ ](?:and|with|using|und|y|et|e|и|\|)[ ] | ,[ ] ) [`"']?
    (?=(?P<value>[^\s`"'\u3000-\u9fff\uff00-\uffef]{3,100}+))"""
)
_PLAIN_WORD = Pattern(
    r"""(?x) (?:[ ](?:for|of|to|on)(?:[ ][\w.@/-]{1,40}+){1,4}?)?
      (?: [ ](?:is|was)(?:[ ](?:now|just|still))?:?[ ] | [ ](?:to[ ])?(?=["“'`]) | [是为は][ ]? )
      (?: ["“'`](?P<quoted>[^\n"”'`]{3,80}+)["”'`] | (?P<word>[A-Za-z-]{5,60}+)(?=[.!]?(?:$|\n)|[.,][ ]|[，。で]) )
    | (?:[ ][^\W\d]{1,12}+){0,3}?[ ](?:lautet|ist|es|est|c'est|é|è)[ ](?P<abroad>[A-Za-z]{6,40}+)(?=[.!]?(?:$|\n))
    | (?:[ ]is[ ]|:[ ]|[ ]?=[ ]?)(?P<words>[a-z]{3,12}+(?:[ ][a-z]{3,12}+){2,9}+)(?=\.?(?:$|\n))"""
)
_MY = Pattern(r"(?i)\b(?:mein|unser|mi|nuestra|mon|notre|minha|nossa|mia) $")
_REST_OF_WORD = Pattern(r"[!-~]{0,400}+")
_UNIT = Pattern(r"(?i) ?(?:char|bit|byte|iter|round|sec|ms|time|user|row|day|digit|token|line)")


def announced(text: str, labels: Sequence[Label]) -> Iterator[Span]:
    yield from _after_labels(text, labels)
    yield from _around_labels(text, labels)
    previous = 0
    for label in labels:
        words = label.kind is Kind.PASSWORD and _PLAIN_WORD.re.match(text, label.end)
        if words and _are_secret(text, label, words):
            yield words.span(str(words.lastgroup))
        start, previous = max(previous, label.start - REACH_BACK), label.end
        if label.start - start > 8 and _MAY_BE_GIVEN.re.search(text, start, label.start):
            yield from _before(text, label, start)


def _after_labels(text: str, labels: Sequence[Label]) -> Iterator[Span]:
    """Yields the secrets that follow a label in the rest of its sentence."""
    # Each stretch of text is read once for each kind of label, however many labels stand before it.
    read: dict[Kind, int] = {}
    candidate = -1
    for label in labels:
        kind, _, _, end = label
        if end + REACH // 2 < read.get(kind, 0):
            continue
        if candidate < end:
            token = _TOKEN.re.search(text, end)
            candidate = token.start() if token else len(text) + REACH
        if candidate >= end + REACH and kind is not Kind.LOGIN:
            continue
        stop = _SENTENCE_ENDS.re.search(text, end, end + REACH)
        limit = stop.start() if stop else end + REACH
        if kind is Kind.LOGIN:
            yield from _after_a_user(text, label, limit)
        elif candidate < limit:
            yield from _after(text, label, max(candidate, read.get(kind, 0)), limit)
        read[kind] = limit


def _after(text: str, label: Label, start: int, limit: int) -> Iterator[Span]:
    shortest = 3 if "cv" in label.name.lower() else 4
    for token in _TOKEN.re.finditer(text, start, _end_of_word(text, limit)):
        if token.start() >= limit:
            return
        begin, end = _trimmed(text, *token.span())
        value = text[begin:end]
        if len(value) < shortest or (value.isdigit() and _UNIT.re.match(text, end)):
            continue
        if _fits(label, value, text[label.end : begin]):
            yield begin, end


def _around_labels(text: str, labels: Sequence[Label]) -> Iterator[Span]:
    """Yields the values that leave little doubt, on either side of a label and in any line."""
    read = {False: 0, True: 0}
    for label in labels:
        wants_a_key, limit = label.kind in _KEYS, label.end + REACH
        if limit - REACH // 2 <= read[wants_a_key] or label.name.lower() in _TOO_COMMON or label.kind is Kind.PIN:
            continue
        start, read[wants_a_key] = max(read[wants_a_key], label.start - REACH_BACK), limit
        for found in _STANDS_ALONE.re.finditer(text, start, _end_of_word(text, limit)):
            before = text[max(0, found.start() - 24) : found.start()]
            if wants_a_key:
                fits = _is_surely_a_key(found[0]) and not _IDENTIFIER.re.search(before)
            else:
                fits = is_surely_a_password(found[0]) and not _ANOTHER_THING.re.search(before)
            if fits and not _NAMED_AS_IDENTIFIER.re.search(before):
                yield found.span()


def _is_surely_a_key(value: str) -> bool:
    if not _KEY_LIKE.re.search(value) or is_commit_or_uuid(value) or is_public_id(value):
        return False
    return shape_of(value) is Shape.OPAQUE


def _before(text: str, label: Label, start: int) -> Iterator[Span]:
    """Yields a secret that comes before its label, as in "use VALUE as the password"."""
    if label.kind not in (Kind.LOGIN, Kind.PIN) and (link := _GIVEN_AS.re.search(text, start, label.start)):
        stretch = text[max(0, link.start() - 200) : link.start()]
        value = stretch.rpartition(" ")[2].rpartition("\n")[2].lstrip("\"'`“(")
        if len(value) >= 6 and not is_commit_or_uuid(value) and _fits(label, value, " as the "):
            yield link.start() - len(value), link.start()


def _end_of_word(text: str, at: int) -> int:
    rest = _REST_OF_WORD.re.match(text, at)
    return rest.end() if rest else at


def _trimmed(text: str, start: int, end: int) -> Span:
    token = text[start:end]
    start += len(token) - len(token.lstrip("(:=").removeprefix("**"))
    return start, start + len(text[start:end].rstrip(".,;:)?").removesuffix("**"))


def _fits(label: Label, value: str, between: str) -> bool:
    """Tells whether a value is the label's secret. The weaker it is, the more plainly the label must point at it."""
    kind, name = label.kind, label.name.lower()
    if len(value) < OPAQUE_LENGTH and (
        kind is Kind.KEY or (len(between) >= 8 and not value.isdigit() and not is_password(value))
    ):
        return False
    if _NOT_PROSE.re.search(value) or (shape := shape_of(value)) not in (Shape.NUMBER, Shape.MIXED, Shape.OPAQUE):
        return False
    adjacent = len(between) < 3 and not between.strip(" `'\"(,")
    introduced = _INTRODUCED.re.search(between[-24:]) is not None
    if kind is Kind.PIN:
        is_code = shape is Shape.NUMBER or (value.replace("-", "").isalnum() and "code" in name)
        return is_code and len(between) < 40 and (introduced or (adjacent and label.name != "pin"))
    if shape is Shape.NUMBER:
        is_near = len(between) < 30 and "port" not in between and (introduced or (adjacent and len(value) >= 6))
        return is_near and (kind is Kind.PASSWORD or name == "secret")
    identifier = _IDENTIFIER if is_commit_or_uuid(value) else _NAMED_AS_IDENTIFIER
    if _ANOTHER_THING.re.search(between[-12:]) or identifier.re.search(between[-30:]):
        return False
    if shape is Shape.OPAQUE and is_commit_or_uuid(value):
        # "Key: UUID" is a row's, and "token UUID" a record's.
        if kind is Kind.KEY:
            return introduced and (len(between) > 2 or "-" not in value)
        return introduced or (adjacent and ("-" not in value or name != "token"))
    if shape is Shape.OPAQUE:
        return value.count("/") < 3 and not ("/" in value and "." in value)
    if kind in _KEYS:
        is_near = adjacent or (introduced and len(between) < 40)
        return kind is not Kind.KEY and is_near and len(value) >= 8 and is_password(value)
    if kind is Kind.PASS and name == "pass" and not (adjacent or (introduced and len(between) < 8)):
        return False
    if introduced:
        return len(value) >= 6 and any(map(str.isalpha, value))
    return is_password(value) and not is_commit_or_uuid(value)


def _after_a_user(text: str, label: Label, limit: int) -> Iterator[Span]:
    """Yields the passwords that follow a user's name, as in "the creds are admin / VALUE"."""
    name = label.name.lower()
    for pair in _USER_AND.re.finditer(text, label.end, limit + 100):
        if pair.start() >= limit:
            return
        start, end = _trimmed(text, *pair.span("value"))
        value = text[start:end]
        if len(value) < 4 or _NOT_PROSE.re.search(value):
            continue
        shape = shape_of(value)
        between = text[label.end : pair.start()]
        if shape in (Shape.MIXED, Shape.OPAQUE):
            looks_the_part = is_surely_a_password(value) if name == "user" else is_password(value)
            if looks_the_part and not is_commit_or_uuid(value) and "/" not in value:
                yield start, end
        elif shape in (Shape.WORD, Shape.NUMBER) and value.lower() not in EVERYDAY:
            is_pair = pair["spaced"] or (
                " " not in pair[0] and (pair[0].startswith(("admin", "root")) or ":" in pair[0])
            )
            introduced = _INTRODUCED.re.search(between) or between == " with " or (between == " " and "cred" in name)
            if is_pair and introduced and not name.endswith(("account", "user", "username")):
                yield start, end


def _are_secret(text: str, label: Label, words: Match) -> bool:
    """Tells whether plain words are a secret, as in "the password is tangerine" but not "the password is wrong"."""
    if value := words["quoted"]:
        # Without "is", quotes as often hold the name of a field.
        least = Shape.NAME if " is" in words[0] else Shape.WORD
        return value.lower() not in EVERYDAY and shape_of(value) >= least and not (" " in value and least is Shape.WORD)
    if value := words["word"]:
        return value.count("-") > 2 or not (value.lower() in EVERYDAY or describes(value))
    if value := words["abroad"]:
        # We know too few adjectives of other languages to go by the word alone.
        is_mine = _MY.re.search(text, max(0, label.start - 8), label.start) or "lautet" in words[0]
        return bool(is_mine) and not describes(value)
    phrase, name = words["words"].split(), label.name.lower()
    return "pass" in name and len(phrase) >= (3 if "phrase" in name else 4) and EVERYDAY.isdisjoint(phrase[1:])
