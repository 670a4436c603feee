"""What a value looks like, whatever it is called."""

from enum import IntEnum, auto

from backstory.text.redact.spans import Pattern


class Shape(IntEnum):
    """From the least like a secret to the most."""

    STAND_IN = auto()  # $TOKEN, <your key>, ./key.pem, null
    CODE = auto()  # config.token, fetchToken()
    TERM = auto()  # argon2id, v1.2.3, 30min, ada@example.com
    NAME = auto()  # new_token, CancellationToken, same-origin
    WORD = auto()  # tangerine
    NUMBER = auto()  # 482913
    PHRASE = auto()  # keyboard cat
    MIXED = auto()  # hunter2, Summer!
    OPAQUE = auto()  # Long and random.


# Shorter random strings are as often an abbreviated commit or an id.
OPAQUE_LENGTH = 16

_STAND_IN = Pattern(
    r"""(?x) \$[{(] | \$[A-Z_][A-Z_]*+\d?(?![^\s/:"']) | \$[A-Z]++\d*+_[A-Z\d_]++$ | \$[a-z_]++(?:[A-Z][a-z]++)*+(?:$|->|[.:\[])
    | \$\d$ | %\w++%$ | %\{ | \\[$`] | %\(?\w*+\)?[sdv]?$ | \{\{ | [\#%]?\{(?:[A-Za-z_.\[\]'"() -]*+\d?|\d++)\}?$ | \#\{ | <[^<>]++> | <[%<] | \[redacted
    | \[[A-Za-z_ -]*+\]$ | [*•●.…_?-]{3} | … | [\W_]{1,5}$ | ~/ | \.{1,2}/ | /[a-z.][a-z_.-]*+(?:/[\w.@:-]*+)*+$ | [A-Z]:\\
    | [a-z][a-z+]{1,20}+:// | arn: | (?:env|file|vault|secrets?|ssm|ref):[/A-Za-z_] | ENC[\[(] | ![A-Za-z]++$ | --[a-z][a-z\d-]*+$ | -[a-z]++$ | %\(\w++\)s
    | [\w-]{0,30}?(?:\.{3}|…|\*{3}|[xX]{5})
    | (?i: (?:[a-z]++[-_ ]){0,3}(?:your|insert|replace|placeholder|redacted|paste)(?:[-_ ][a-z]++)*+$
      | [a-z_-]{1,40}[-_]here$ | x++$
      | (?:true|false|null|none|nil|undefined|yes|no|on|off|str|string|bool|boolean|int|any|bytes|text|n/a|tbd|todo)$)"""
)
_CODE = Pattern(
    r"""(?x) [&*!@(]{0,2}[A-Za-z_$][A-Za-z_]*+(?:\d{1,3}[A-Za-z_]++|(?<=[a-z])(?:8|16|32|64|256))?
      (?: (?:\??\.|::|->)[A-Za-z_]\w*+ )*+
      (?: !?\((?:$|[)"'`{\[&$]|\*\*?[a-z]|[A-Za-z_]++(?:$|[.,()=\["']|\d?_)|\d{1,3}(?:$|[),]))
        | \[(?:$|["'\]:]|\w++(?:$|[\],.\[])) | <[A-Za-z&'\[]\w*+(?:$|[>,<\[\]]) )
    | [&*!@(]{0,2}[A-Za-z_$]++\d?(?:(?:\??\.|::|->)[A-Za-z_]++(?:\d{1,3}[A-Za-z_]++)?)++[!?]?$
    | [a-z_]++\)[.,)] | [a-z]\w++(?:\.\w{3,}+)++\( | :[a-z]++:` | \{[a-z_.]{3,}+[!:] | [a-z]{4,}+\?$ | b64[a-z]++$
    | \.[a-z]{2,}+(?:[./][\w./-]*+)?$ | (?:var|local|data|module|self|this|process|config|settings|secrets|env)\.[\w.]++$
    | [(\[{]++(?:["']|[A-Za-z_]*+[,:)\]]?$) | [&*:][A-Z]?[a-z_]++(?:[A-Z][a-z]++)*+$ | [rbf]["'] | /\^ | \^[(\[.]"""
)
_TECHNICAL = (
    r"(?:sha|md|aes|rsa|[hrep]s|base|utf|u?int|float|ed|x|pkcs|pbkdf|argon|oauth|ipv|http|tls|python|node|pg|postgres"
    r"|mysql|win|ubuntu|blake|chacha|poly|secp|fido|iso|rfc|cve|log|es|ec|auth|h|s|k|i|a|e|v|[ui])-?\d{1,5}+"
)
_TERM = Pattern(
    rf"""(?xi) (?:[a-z]++[-_])*?(?=[a-z]++-?(?:[0-589]|8|1[0168]|32|64|12[8]|256|384|512|509|25519|1305)(?!\d)){_TECHNICAL}
        (?:[a-z]{{0,3}}+|array|token|client)(?:[-_/](?:{_TECHNICAL}|[a-z]++))*+$
    | (?:rfc|iso|cve|pr|issue|line|build|step|phase|port|error|https?)[-\#]?[\d-]++$
    | (?:ios|macos|android|windows|chrome|safari|firefox|java|node|python|php|react|vue|angular|net|postgres|pg)[\d.]{{1,5}}$
    | [12](?:password|fa)$ | utf8mb4$
    | [~^<>=]*+v?\d++(?:\.[\dx]++)++(?:[-:/+][\w.]++)?$ | \d{{4}}-\d\d-\d\d(?:T[\d:.+Z-]++)?$ | \#\d++$ | \#[\da-f]{{6}}$
    | [*~<>$+-]{0, 3}+[\d.,]++[+%]?-?(?:[smhdkx]|ms|[kmg]i?b|px|r?em|st|nd|rd|th|am|pm|(?:min|sec|hour|day|char|bit|byte|digit)[a-z]*+)$
    | [\w.+-]++@[a-z\d-]++(?:\.[a-z\d-]++)*\.[a-z]{{2,}}+$ | @?[a-z/-]++@[\^~]?\d++\.[\d.]++$ | localhost:\d
    | [\w./@\[\]-]+\.(?:[cm]?[jt]sx?|py|go|rs|rb|java|php|md|txt|json|ya?ml|toml|env|pem|key|crt|p12|sh|sql|html|css|log|conf
        |png|com|org|net|io|dev|local|internal)(?::\d++)*+$"""
)
_WORDS = Pattern(
    r"[A-Z]?[a-z]{3,}+|(?<=[a-z]{2})(?:[A-Z][aeiou][a-z]|[AEIOU][a-z]{2})(?![a-z])|[A-Z]{3,}(?![a-z])|(?<=[a-z]{3})(?:Id|To|In|On|Of|By|Is|At|Db|Ms)(?![a-z])"
)
_UNPRONOUNCEABLE = Pattern(
    r"(?i)^[^aeiouy]{4,}$|[^aeiouy]{6}|q[^ul]|[jv][^aeiouyws]|z[^aeiouyz]|[^aeiouyn][xz]|[cfgw]j"
)
_DIGITS_AMID_LETTERS = Pattern(r"[A-Za-z]\d++(?=[A-Za-z])")
_ORDERLY = Pattern(r"ABCDEFGHIJK|abcdefghijk|^[a-z]*+(?:[._-][a-z]++){2,}+$")
_LETTER = Pattern(r"[A-Za-z]")
_KEY_ALPHABET = Pattern(r"(?a)[\w+/=.:~|%-]++")
_NAME = Pattern(
    r"[_@]*+[^\W\d_]++(?:[_/'’-]++[^\W\d_]++)*+[_?]*+|[a-z_]*?(?:[Pp]assword|[Tt]oken|[Ss]ecret|[Kk]ey)_?\d"
)
_HEX = Pattern(r"(?i)(?:[a-z_-]{1,12}[_-]|[a-z]{2}|0x)?(?=[a-f-]*+\d)(?=[\d-]*+[a-f])[\da-f]{8}[\da-f-]{8,}+")
_SYMBOL_OR_CASE = Pattern(r"[!@#$%^&*?+~]|[a-z].*[A-Z]|[A-Z].*[a-z]|^[^\W_]++$")
_COMMIT_OR_UUID = Pattern(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{40}|[\da-f]{7,12}")

# What code and prose put after "password:" or "the password is" when they give no password.
EVERYDAY = frozenset(
    [
        "a",
        "an",
        "the",
        "this",
        "that",
        "these",
        "those",
        "it",
        "its",
        "is",
        "are",
        "was",
        "be",
        "been",
        "not",
        "and",
        "or",
        "but",
        "if",
        "in",
        "of",
        "to",
        "for",
        "from",
        "with",
        "by",
        "as",
        "at",
        "via",
        "see",
        "use",
        "ask",
        "same",
        "my",
        "our",
        "your",
        "their",
        "his",
        "her",
        "one",
        "any",
        "all",
        "some",
        "only",
        "also",
        "still",
        "now",
        "here",
        "there",
        "just",
        "then",
        "when",
        "what",
        "which",
        "please",
        "must",
        "should",
        "can",
        "will",
        "may",
        "has",
        "have",
        "do",
        "does",
        "don't",
        "we",
        "you",
        "i",
        "they",
        "too",
        "very",
        "so",
        "again",
        "never",
        "always",
        "both",
        "each",
        "required",
        "optional",
        "wrong",
        "right",
        "correct",
        "incorrect",
        "invalid",
        "valid",
        "empty",
        "blank",
        "weak",
        "strong",
        "short",
        "long",
        "bad",
        "good",
        "fine",
        "ok",
        "okay",
        "secret",
        "private",
        "public",
        "secure",
        "insecure",
        "safe",
        "unsafe",
        "hidden",
        "visible",
        "unknown",
        "unset",
        "set",
        "reset",
        "sent",
        "kept",
        "lost",
        "gone",
        "stolen",
        "shown",
        "known",
        "given",
        "written",
        "forgotten",
        "chosen",
        "read",
        "done",
        "stale",
        "old",
        "new",
        "different",
        "identical",
        "mandatory",
        "necessary",
        "important",
        "simple",
        "complex",
        "random",
        "unique",
        "plain",
        "plaintext",
        "cleartext",
        "case-sensitive",
        "temporary",
        "default",
        "current",
        "present",
        "absent",
        "ready",
        "below",
        "above",
        "elsewhere",
        "somewhere",
        "everywhere",
        "inside",
        "out",
        "up",
        "down",
        "over",
        "broken",
        "built",
        "left",
        "put",
        "held",
        "taken",
        "include",
        "omit",
        "same-origin",
        "bearer",
        "basic",
        "digest",
        "oauth",
        "jwt",
        "auto",
        "inherit",
        "always",
        "manual",
        "env",
        "keychain",
        "vault",
        "hash",
        "bcrypt",
        "scrypt",
        "value",
        "input",
        "field",
        "type",
        "object",
        "number",
        "varchar",
        "char",
        "await",
        "async",
        "lambda",
        "function",
        "return",
        "fail",
        "failure",
        "error",
        "password",
        "passwd",
        "pass",
        "pwd",
        "token",
        "key",
        "credentials",
        "username",
        "user",
        "email",
        "option",
        "options",
        "flag",
        "argument",
        "denied",
        "mismatch",
        "change",
        "forgot",
        "sensitive",
    ]
)


def shape_of(value: str) -> Shape:
    if _STAND_IN.re.match(value):
        return Shape.STAND_IN
    if value.isdigit():
        return Shape.NUMBER
    if value.isalpha() and len(value) < 12 and (value[1:].islower() or value.isupper() or not value.isascii()):
        return Shape.WORD
    if " " in value:
        return Shape.PHRASE
    if _TERM.re.match(value):
        return Shape.TERM
    if len(value) >= OPAQUE_LENGTH and _KEY_ALPHABET.re.fullmatch(value) and is_random(value):
        return Shape.OPAQUE
    if _CODE.re.match(value):
        return Shape.CODE
    if not _NAME.re.fullmatch(value):
        return Shape.MIXED
    if value.isalpha() and len(value) >= 8 and is_random(value):
        return Shape.MIXED
    return Shape.WORD if value.isalpha() and (value[1:].islower() or not value.isascii()) else Shape.NAME


def is_random(value: str) -> bool:
    """Whether most of its letters spell no word."""
    if _HEX.re.fullmatch(value) or len(_DIGITS_AMID_LETTERS.re.findall(value)) >= 3 + len(value) // 24:
        return True
    sample = value[:120]
    if _ORDERLY.re.search(sample):
        return False
    in_words = sum(len(word) for word in _WORDS.re.findall(sample) if not _UNPRONOUNCEABLE.re.search(word))
    letters = len(_LETTER.re.findall(sample))
    return letters >= 5 and in_words < letters * 0.6


def is_password(value: str) -> bool:
    """Of a mixed value: whether it is unlike `step-2` and `don't!`."""
    if len(value) < 6 or not any(map(str.isalpha, value)):
        return False
    if any(map(str.isdigit, value)):
        return _SYMBOL_OR_CASE.re.search(value) is not None or value.count("-") > 1
    return any(symbol in value.strip("!*") for symbol in "!@#$%^&*") or (value.isalpha() and is_random(value))


def is_commit_or_uuid(value: str) -> bool:
    return _COMMIT_OR_UUID.re.fullmatch(value) is not None


def is_stand_in(value: str) -> bool:
    return _STAND_IN.re.match(value) is not None
