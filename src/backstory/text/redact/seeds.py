"""The seeds of one-time passwords, which are Base32 and are often shown in groups of four."""

from collections.abc import Iterator

from backstory.text.redact.spans import Pattern, Scan, Span
from backstory.text.redact.values import EVERYDAY, is_commit_or_uuid, is_random

# How far a seed may stand after and before the word that announces it.
_REACH, _REACH_BACK, _LONGEST = 100, 40, 130

_SECOND_FACTOR = Pattern(
    r"(?i:2[ -]?fa|mfa|[th]?otp|authenticator|authy|oath|(?:two|2|multi|second)[ _-]?(?:factor|step)"
    r"|one[ -]time[ -](?:pass|code)|set[ -]?up[ _-]?(?:key|code|secret)|qr[ -]code|manual(?:ly|[ -]entry)|base32)",
    "2fa 2-fa 2+fa mfa otp authenticator authy oath factor -step +step _step one-time one+time setup set-up set+up"
    " qr+code qr-code manually manual+entry manual-entry base32",
)
_NAMES_A_SEED = Pattern(r"(?i)seed|secret|key")
# These words are about much else too, so they count only beside one that names a seed.
_WEAK = ("manual", "qr", "base32")
_CANDIDATE = Pattern(
    r"""(?x)(?<![\w/.$\\{<+@-])(?:
        (?P<groups> [A-Z2-7]{4}(?:[ -][A-Z2-7]{4}\b){3,15}+(?:[ -][A-Z2-7]{2}\b)?
                  | [a-z2-7]{4}(?:[ -][a-z2-7]{4}\b){3,15}+(?:[ -](?=[a-z]?\d)[a-z2-7]{2}\b)? )
      | (?P<hex> [\da-f]{32,128}+ | [\dA-F]{32,128}+ )
      | (?P<run> [A-Z\d]{16,128}+ | [a-z\d]{16,128}+ )=*+
    )(?![\w(/@]|[.-]\w)"""
)
_INTRODUCED = Pattern(r"""(?i)(?:seed|secret|key|code|manually)s?\b(?:[^\n.]{0,40}?(?:\bis|\bwas|[:=]))?[\s"'`*]*+$""")
_AN_ID = Pattern(r"(?i)(?:commit|sha\d*|hash|id|public key)\W{0,4}(?:is )?$")
_IN_A_URL = Pattern(
    r"(?i)otpauth(?:-migration)?(?::|%3A)[^\s]{0,300}?(?:secret|data)(?:=|%3D)((?:[\w+/=-]|%(?!26)[\dA-F]{2}){8,}+)",
    "otpauth",
)


def seeds(scan: Scan) -> Iterator[Span]:
    text, read = scan.text, 0
    yield from (found.span(1) for found in scan.matches(_IN_A_URL))
    for cue in scan.matches(_SECOND_FACTOR):
        start, limit = max(read, cue.start() - _REACH_BACK - _LONGEST), cue.end() + _REACH
        is_inside_a_word = cue[0].islower() and text[cue.start() - 1 : cue.start()].isalnum()
        if limit - _REACH // 2 < read or is_inside_a_word:
            continue
        if cue[0].lower().startswith(_WEAK) and not _NAMES_A_SEED.re.search(text, max(0, cue.start() - 40), limit):
            continue
        read = limit
        for found in _CANDIDATE.re.finditer(text, start, limit + 2 * _LONGEST):
            before = text[max(0, found.start() - 60) : found.start()]
            is_near = found.start() < limit and found.end() > cue.start() - _REACH_BACK
            if is_near and not _AN_ID.re.search(before) and _is_a_seed(found[0], str(found.lastgroup), before):
                yield found.span()


def _is_a_seed(value: str, form: str, before: str) -> bool:
    is_introduced, has_digits = _INTRODUCED.re.search(before) is not None, any(map(str.isdigit, value))
    if form == "hex":
        return is_introduced
    if form == "groups":
        groups = value.lower().replace("-", " ").split()
        if any(not (group.isalpha() or group.isdigit()) for group in groups):
            return True
        return EVERYDAY.isdisjoint(groups) and is_random(" ".join(groups)) and (is_introduced or value.isupper())
    if value.isdigit() or (not is_introduced and (is_commit_or_uuid(value) or not set(value).isdisjoint("0189"))):
        return False
    # A long word in one case is a name, unless it is unpronounceable or is said to be the seed.
    return is_random(value) or (is_introduced and (has_digits or value.isupper()))
