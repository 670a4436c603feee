"""The seeds of one-time passwords, which are Base32 and are often shown in groups of four."""

from collections.abc import Iterator

from backstory.text.redact.spans import Pattern, Scan, Span, one_of, word_set
from backstory.text.redact.values import EVERYDAY, Shape, is_commit_or_uuid, is_random, shape_of

# How far a seed may stand after and before the word that announces it.
_REACH, _REACH_BACK, _LONGEST = 100, 40, 130

# For the text in lower case.
_SECOND_FACTOR = Pattern(
    one_of(
        cue.replace("_", gap)
        for gap in ("", " ", "-", "_")
        for cue in word_set("""
            2_fa mfa totp hotp otp authenticator authy oath duo two_factor 2_factor multi_factor second_factor two_step
            2_step one_time_pass one-time_pass one_time_code one-time_code setup_key set-up_key setup_code setup_secret
            qr_code manually manual_entry base32 seed secret
        """)
    )
)
_NAMES_A_SEED = Pattern(r"(?i)seed|secret|key")
# These words are about much else too, so they count only beside one that names a seed.
_WEAK = ("manual", "qr", "base32", "duo")
# After one of these alone, only Base32 in its usual form counts.
_BARE = ("seed", "secret")
_USUAL_FORM = Pattern(
    r"""(?x)(?:[ ]key)?(?:[ ]is:?[ ]|["']?[ ]?[:=][ ]?|[ ])["'`]?
    ((?=[A-Z ]{0,40}[2-7])(?:[A-Z2-7]{16,64}+|[A-Z2-7]{4}(?:[ ][A-Z2-7]{4}\b){3,15}+)
     |(?=[a-z ]{0,20}[a-z][2-7])[a-z2-7]{4}(?:[ ][a-z2-7]{4}\b){3,15}+)\b"""
)
# "The 2FA seed is VALUE" leaves no doubt, though the value may be mistyped or not be Base32.
_SAID_TO_BE = Pattern(
    r"""(?ix)[ _-]?(?:seed|secret|key|(?<=key))(?:[ ]key)?(?:[ ](?:is|was):?[ ]|["']?[ ]?[:=][ ]?)["'`]?
    (?:(?P<groups>[a-z\d]{4}(?:[ ][a-z\d]{4}\b){3,15}+)|(?P<run>[a-z\d]{10,128}+=*+)(?![\w(/@]|[.-]\w))"""
)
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
    for cue in _SECOND_FACTOR.re.finditer(scan.lowered):
        if cue[0] in _BARE:
            if (usual := _USUAL_FORM.re.match(text, cue.end())) and is_random(usual[1]):
                yield usual.span(1)
            continue
        if (said := _SAID_TO_BE.re.match(text, cue.end())) and _is_no_prose(said[str(said.lastgroup)]):
            yield said.span(str(said.lastgroup))
        start, limit = max(read, cue.start() - _REACH_BACK - _LONGEST), cue.end() + _REACH
        is_inside_a_word = text[cue.start()].islower() and text[cue.start() - 1 : cue.start()].isalnum()
        if limit - _REACH // 2 < read or is_inside_a_word:
            continue
        if cue[0].startswith(_WEAK) and not _NAMES_A_SEED.re.search(text, max(0, cue.start() - 40), limit):
            continue
        read = limit
        for found in _CANDIDATE.re.finditer(text, start, limit + 2 * _LONGEST):
            before = text[max(0, found.start() - 60) : found.start()]
            is_near = found.start() < limit and found.end() > cue.start() - _REACH_BACK
            if is_near and not _AN_ID.re.search(before) and _is_a_seed(found[0], str(found.lastgroup), before):
                yield found.span()


def _is_no_prose(value: str) -> bool:
    if " " in value:
        return EVERYDAY.isdisjoint(value.lower().split())
    return shape_of(value) >= Shape.NUMBER and (not value.isalpha() or is_random(value))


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
