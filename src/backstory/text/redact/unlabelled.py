"""Secrets that nothing names: strings that look like no word, id or piece of code."""

import string
from collections.abc import Iterator, Sequence

from backstory.text.redact.spans import Pattern, Scan, Span
from backstory.text.redact.values import Shape, is_commit_or_uuid, is_password, is_public_id, is_random, shape_of

# The first two alternatives step over a certificate and a URL.
_LONG_RUN = Pattern(
    r"(?a)-----BEGIN (?:CERTIFICATE|[A-Z ]{0,9}PUBLIC KEY)-----[\w\s+/=\\]*+"
    r"|(?P<url>(?:://|\.(?:com|org|net|io|so|dev|app)/)[^\s\"'<>)]++)"
    r"|(?<![\w+/-])(?P<run>[\w+/-]{32,}+={0,2})"
)
_RUN_IN_URL = Pattern(r"(?a)(?<![\w+-])[\w+-]{32,}+={0,2}")
_OPENS_A_DOOR = Pattern(
    r"(?i)(?:hooks?|token|secret|[/=_.-]key|reset|invit[a-z]*+|verify|magic|confirm|activate)[\w-]{0,12}+[/=]$"
)
_CALLS_A_SERVICE = Pattern(r"(?i)hook|token|secret|auth|login|rpc|[/.]api[/.]")
_NAMES_NO_SECRET = Pattern(
    r"(?i)(?:id|sha\d*|hash|commit|digest|checksum|rev|version|tag|etag|fingerprint|cursor|nonce|address|integrity"
    r"|pub(?:lic|lishable)?[ _]?key|(?:page|next|continuation)_?token|image|name|region|bucket|host|url|path|dir|model)"
    r"""\\?["']?(?: ?[:=]| is)? ?\\?["'`]?$|base64,$|h1:$|(?:ssh-\w++|nistp\d++) $"""
)
# "The Linode one is VALUE": people hand over keys in this way, and say so when it is a hash.
_HANDED_OVER = Pattern(
    r"(?:one is|it is|it['’]s|[uU]se|[tT]ry|this one|here you go)[:,]? `?([\da-f]{32,128}+)(?![\w/-]|\.\w)"
)
_ABOUT_A_HASH = Pattern(
    r"(?i)hash|sha\d|md5|sum\b|digest|\bids?\b|uuid|etag|commit|trace|span|request"
    r"|container|image|event|finger|salt|block|tx"
)
_PREFIXED = Pattern(r"(?i)(?:[a-z]{1,12}[_-]){0,2}(?:sk|key|tok|token|secret|live|pat|api)[_-][a-z\d]{24,}+")
_ONE_CASE = Pattern(r"(?=[\da-f]*+[g-z])[a-z\d]{40,}+")
_VARIABLE = Pattern(r"""=(?<=[A-Z\d]=)["']?(?a:([\w+/=.-]{16,}+))""", "=")
_VARIABLE_NAME = Pattern(r"(?<![\w-])[A-Z][A-Z\d_]++$")
# Both cases, a digit and a symbol are what a password policy demands, and what little else has.
_SYMBOL = Pattern(r"[!@#$%^&*](?<=[A-Za-z\d].)(?a:[\w!@#$%^&*-]*+)")
_BY_POLICY = Pattern(
    r"""(?a)(?:(?<![^\s"'`(:=>])|(?<=[a-z]/)(?<!/[a-z]/))[A-Za-z\d][\w!@#$%^&*-]{7,39}+(?=[.,;)]?(?:$|\s)|["'`<])"""
)
_WORD_CHARACTERS = string.ascii_letters + string.digits + "_-"
_HAS_OTHER_USE = Pattern(
    r"^[A-Za-z_-]++(?:[#@*^&][v-]?\d{1,5}|\$\d)$|%[\dA-F]{2}|\*\*|&&|^\w++[#$&*^][a-z][a-z]++[A-Z\d]?[A-Za-z]*+$|^\D++$"
)
_AFTER_A_USER = Pattern(
    r"""(?:admin|root|administrator|@[a-z\d-]{1,40}+\.[a-z.]{2,20}+)[`"']?(?: ?/ ?|:)"""
    r"""[`"']?([^\s`"'/@:][^\s`"'/:]{5,60}+)(?![/:])""",
    "admin root @",
)


def by_their_look(scan: Scan, long_words: Sequence[Span]) -> Iterator[Span]:
    text = scan.text
    if any(end - start >= 32 for start, end in long_words):
        yield from _random_runs(text)
        for found in _HANDED_OVER.re.finditer(text):
            if len(found[1]) != 40 and not _ABOUT_A_HASH.re.search(text, max(0, found.start() - 80), found.end() + 40):
                yield found.span(1)
    for found in scan.matches(_VARIABLE):
        before = text[max(0, found.start() - 40) : found.start()]
        is_setting = _VARIABLE_NAME.re.search(before) and not _NAMES_NO_SECRET.re.search(before)
        is_public = is_commit_or_uuid(found[1]) or is_public_id(found[1])
        if is_setting and not is_public and shape_of(found[1]) is Shape.OPAQUE:
            yield found.span(1)
    for symbol in _SYMBOL.re.finditer(text):
        before = text[max(0, symbol.start() - 40) : symbol.start()]
        token = _BY_POLICY.re.match(text, symbol.start() - len(before) + len(before.rstrip(_WORD_CHARACTERS)))
        if token and _meets_a_policy(token[0]):
            yield token.span()
    for found in scan.matches(_AFTER_A_USER):
        value = found[1].rstrip(".,;)")
        if shape_of(value) is Shape.MIXED and is_password(value) and "." not in value and not is_commit_or_uuid(value):
            yield found.start(1), found.start(1) + len(value)


def _meets_a_policy(token: str) -> bool:
    has_both_cases = token not in (token.lower(), token.upper())
    return has_both_cases and not _HAS_OTHER_USE.re.search(token) and shape_of(token) is Shape.MIXED


def _random_runs(text: str) -> Iterator[Span]:
    for found in _LONG_RUN.re.finditer(text):
        start = found.start()
        if found["url"]:
            # Most long ids in URLs name a document.
            for run in _RUN_IN_URL.re.finditer(text, *found.span()):
                before = text[max(start, run.start() - 100) : run.start()]
                if (_OPENS_A_DOOR.re.search(before) and is_random(run[0])) or (
                    _CALLS_A_SERVICE.re.search(before) and _is_key(run[0])
                ):
                    yield run.span()
        elif found["run"] and _is_key(found["run"]) and not _NAMES_NO_SECRET.re.search(text, max(0, start - 24), start):
            yield found.span()


def _is_key(run: str) -> bool:
    """Tells whether a run looks like a key. Hashes and UUIDs are hex in one case; names and paths have words."""
    sample = run[:200]
    upper, lower = sum(map(str.isupper, sample)), sum(map(str.islower, sample))
    has_the_form = min(upper, lower) >= len(sample) / 6 or _PREFIXED.re.fullmatch(run) or _ONE_CASE.re.fullmatch(run)
    return bool(has_the_form) and not is_public_id(run) and is_random(sample)
