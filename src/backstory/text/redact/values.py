"""What a value looks like, whatever it is called."""

from enum import IntEnum, auto
from functools import lru_cache

from backstory.text.redact.spans import Pattern, word_set


class Shape(IntEnum):
    """Shapes of a value, from the least like a secret to the most."""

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
    r"""(?x)
    # A variable of a shell, PHP or Windows.
      \$[{(] | \$[A-Z_]++\d?(?![^\s/:"']) | \$[A-Z]++\d*+_[A-Z\d_]++$ | \$\d$ | \\[$`] | %\w++%$
    | \$[a-z_]++(?:[A-Z][a-z]++)*+(?:$|->|[.:\[])
    # A slot in a template.
    | \{\{ | [\#%]\{ | \{(?:[A-Za-z_.\[\]'"() -]*+\d?|\d++)\}?$ | \(\([a-z] | %\(\w++\)s | %\(?\w*+\)?[sdv]?$
    | <[^<>]++> | <[%<] | \[[A-Za-z_ -]*+\]$
    # Already hidden, or cut short.
    | \[redacted | [*•●.…_?-]{3} | [\W_]{1,5}$ | [\w-]{0,30}?(?:\.{3}|…|\*{3}|[xX]{5})
    # Where the secret is kept.
    | ~/ | \.{1,2}/ | /[a-z.][a-z_.-]*+(?:/[\w.@:-]*+)*+$ | [A-Z]:\\ | [a-z][a-z+]{1,20}+:// | arn: | ENC[\[(]
    | (?:env|file|vault|secrets?|ssm|ref):[/A-Za-z_] | ![A-Za-z]++$
    # The next flag.
    | --[a-z][a-z\d-]*+$ | -[a-z]++$
    | (?i: (?:[a-z]++[-_ ]){0,3}(?:your|insert|replace|placeholder|redacted|paste)(?:[-_ ][a-z]++)*+$
      | [a-z_-]{1,40}[-_]here$ | x++$
      | (?:true|false|null|none|nil|undefined|yes|no|on|off|str|string|bool|boolean|int|any|bytes|text|n/a|tbd|todo)$)
    """
)
_CODE = Pattern(
    r"""(?x)
    # A call, an index or a generic type. `Summer(2024)` is none.
      [&*!@(]{0,2}[A-Za-z_$][A-Za-z_]*+(?:\d{1,3}[A-Za-z_]++|(?<=[a-z])(?:8|16|32|64|256))?
      (?: (?:\??\.|::|->)[A-Za-z_]\w*+ )*+
      (?: !?\((?:$|[)"'`{\[&$]|\*\*?[a-z]|[A-Za-z_]++(?:$|[.,()=\["']|\d?_)|\d{1,3}(?:$|[),]))
        | \[(?:$|["'\[\]:]|\w++(?:$|[\],.\[])) | <[A-Za-z&'\[]\w*+(?:$|[>,<\[\]]) )
    | [a-z]\w++(?:\.\w{3,}+)++\(
    # An attribute.
    | [&*!@(]{0,2}[A-Za-z_$]++\d?(?:(?:\??\.|::|->)[A-Za-z_]++(?:\d{1,3}[A-Za-z_]++)?)++[!?]?$
    | [a-z]\w++\.[A-Z]\w*?[A-Z][a-z]{2,}+$ | \.[a-z]{2,}+(?:[./][\w./-]*+)?$
    | (?:var|local|data|module|self|this|process|config|settings|secrets|env)\.[\w.]++$
    # A piece of an expression, a reference, or a regular expression.
    | [a-z_]++\)[.,)] | :[a-z]++:` | \{[a-z_.]{3,}+[!:] | [a-z]{4,}+\?$ | b64[a-z]++$ | \{\*\* | [rbf]["']
    | [(\[{]++(?:["']|[A-Za-z_]*+[,:)\]]?$) | [&*:][A-Z]?[a-z_]++(?:[A-Z][a-z]++)*+$ | /\^ | \^[(\[.] | \[\^?\\
    """
)
_TECHNICAL = (
    r"(?:sha|md|aes|rsa|[hrep]s|base|utf|u?int|float|ed|x|pkcs|pbkdf|argon|oauth|ipv|http|tls|python|node|pg|postgres"
    r"|mysql|win|ubuntu|blake|chacha|poly|secp|fido|iso|rfc|cve|log|es|ec|auth)-?\d{1,5}+"
)
_TERM = Pattern(
    rf"""(?xi)
    # An algorithm, a standard or a product, with its number.
      (?:[a-z]++[-_])*?(?=[a-z]++-?(?:[0-589]|1[0168]|32|64|128|256|384|512|509|25519|1305)(?!\d)){_TECHNICAL}
      (?:[a-z]{{0,3}}+|array|token|client)(?:[-_/](?:{_TECHNICAL}|[a-z]++))*+$
    | (?:rfc|iso|cve|pr|issue|line|build|step|phase|port|error|https?)[-\#]?[\d-]++$ | [12](?:password|fa)$ | utf8\w*+$
    | (?:[hsvui]\d{{1,2}}|k8s|i18n|a11y|e2e|x86_64)$
    | (?:ios|macos|android|office|windows|chrome|safari|firefox|java|node|python|php|react|vue|angular|net|postgres|pg)
      [\d.]{{1,5}}$
    # A version, a date, an issue, a colour or a quantity.
    | [~^<>=]*+v?\d++(?:\.[\dx]++)++(?:[-:/+][\w.]++)?$ | \d{{4}}-\d\d-\d\d(?:T[\d:.+Z-]++)?$
    | \#\d++$ | \#[\da-f]{{6}}$
    | [*~<>$+-]{{0,3}}+[\d.,]++[+%]?-?
      (?:[smhdkx]|ms|[kmg]i?b|px|r?em|st|nd|rd|th|am|pm|(?:min|sec|hour|day|char|bit|byte|digit)[a-z]*+)$
    # An address, a package or a file.
    | [\w.+-]++@[a-z\d-]++(?:\.[a-z\d-]++)*\.[a-z]{{2,}}+$ | @?[a-z/-]++@[\^~]?\d++\.[\d.]++$ | localhost:\d
    | [\w./@\[\]-]+\.(?:[cm]?[jt]sx?|py|go|rs|rb|java|php|md|txt|json|ya?ml|toml|env|pem|key|crt|p12|sh|sql|html|css
        |log|conf|png|com|org|net|io|dev|local|internal)(?::\d++)*+$
    """
)
# Shorter words count only in camel case, after another word.
_WORDS = Pattern(
    r"[A-Z]?[a-z]{3,}+|(?<=[a-z]{2})(?:[A-Z][aeiou][a-z]|[AEIOU][a-z]{2})(?![a-z])|[A-Z]{3,}(?![a-z])"
    r"|(?<=[a-z]{3})(?:Id|To|In|On|Of|By|Is|At|Db|Ms)(?![a-z])"
)
_UNPRONOUNCEABLE = Pattern(
    r"(?i)^[^aeiouy]{4,}$|[^aeiouy]{6}|q[^ul]|[jv][^aeiouyws]|z[^aeiouyz]|[^aeiouyn][xz]|[cfgw]j"
)
_DIGITS_AMID_LETTERS = Pattern(r"[A-Za-z]\d++(?=[A-Za-z])")
_ORDERLY = Pattern(r"ABCDEFGHIJK|abcdefghijk|(?:Private|Public)Key|Token|Password|^[a-z]*+(?:[._-][a-z]++){2,}+$")
_LETTER = Pattern(r"[A-Za-z]")
_KEY_ALPHABET = Pattern(r"(?a)[\w+/=.:~|%-]++")
_NAME = Pattern(
    r"[_@]*+[^\W\d_]++(?:[_/'’-]++[^\W\d_]++)*+[_?]*+|(?=[a-z])[a-z_]*?(?:[Pp]assword|[Tt]oken|[Ss]ecret|[Kk]ey)_?\d"
)
_HEX = Pattern(r"(?i)(?:[a-z_-]{1,12}[_-]|\d++:|[a-z]{2}|0x)?(?=[a-f-]*+\d)(?=[\d-]*+[a-f])[\da-f]{8}[\da-f-]{8,}+")
_SYMBOL_OR_CASE = Pattern(r"[!@#$%^&*?+~]|[a-z].*[A-Z]|[A-Z].*[a-z]|^[^\W_]++$")
_WORDS_AND_A_NUMBER = Pattern(
    r"(?:[a-z]{4,}+|[A-Z][a-z]{2,}+(?:[-_.!@#$%&*]?[A-Za-z][a-z]++){0,3}+-?)"
    r"(?!(?:32|64|128|256|512)$)\d{2,6}+[!@#$%&*?]*+"
)
_PUBLIC_ID = Pattern(
    r"sha\d{1,3}-|0x[\da-fA-F]{40}$|Qm\w{44}$|baf|[13][a-km-zA-HJ-NP-Z1-9]{33}$|bc1|AAAA[BC]3Nza|iVBOR|age1"
    r"|(?:pk|cs|pi|ch|cus|sub|evt|price|prod|msg|req|toolu|call|chatcmpl|run|thread|asst|resp|user|org|dpl|prj)[_-]"
)
_DESCRIPTION = Pattern(
    r"(?i)(?:ed|ing|ble|ly|ive|ous|less|ful|ent|ary|ical|ional|where|lich|[ai]d[ao]|[oó]ri[ao]|oire)$"
    r"|^(?:auto|non|un|in[cv]|requi|fals|richtig|sicher|segur|sbagl|verplicht"
    r"|vereist|correct|identic|dynamic|static|separate)"
)
_COMMIT_OR_UUID = Pattern(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{40}|[\da-f]{7,12}")

# What code and prose put after "password:" or "the password is" when they give no password.
EVERYDAY = word_set("""
    a an the this that these those it its is are was be been not and or but if in of to for from with by as at via
    see use ask same my our your their his her one any all some only also still now here there just then when what
    which please must should can will may has have do does don't we you i they too very so again never always both
    each required optional wrong right correct incorrect invalid valid empty blank weak strong short long bad good
    fine ok okay secret private public secure insecure safe unsafe hidden visible unknown unset set reset sent kept
    lost gone stolen shown known given written forgotten chosen read done stale old new different identical
    mandatory necessary important simple complex random unique plain plaintext cleartext case-sensitive temporary
    default current present absent ready below above elsewhere somewhere everywhere inside out up down over broken
    built left put held taken include omit same-origin bearer basic digest oauth jwt auto inherit always manual env
    keychain vault hash bcrypt scrypt value input field type object number varchar char await async lambda function
    return fail failure error password passwd pass pwd token key credentials username user email option options flag
    argument denied mismatch change forgot sensitive
""")


# Several finders judge the same value in turn.
@lru_cache(maxsize=32)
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
    """Tells whether most of the value's letters spell no word."""
    sample = value[:120]
    if _HEX.re.fullmatch(sample):
        return True
    if _ORDERLY.re.search(sample):
        return False
    in_words = sum(len(word) for word in _WORDS.re.findall(sample) if not _UNPRONOUNCEABLE.re.search(word))
    letters = len(_LETTER.re.findall(sample))
    # Chance spells a few words too. Names seldom have digits amid their letters, so each such place excuses some.
    excused = 3 * len(_DIGITS_AMID_LETTERS.re.findall(sample)) / max(len(sample), OPAQUE_LENGTH)
    return letters >= 5 and in_words < letters * (0.6 + excused)


def is_password(value: str) -> bool:
    """Tells whether a mixed value looks like a password, unlike `step-2` and `don't!`."""
    if len(value) < 6 or not any(map(str.isalpha, value)):
        return False
    if any(map(str.isdigit, value)):
        return _SYMBOL_OR_CASE.re.search(value) is not None or value.count("-") > 1
    return any(symbol in value.strip("!*") for symbol in "!@#$%^&*") or (value.isalpha() and is_random(value))


def is_surely_a_password(value: str) -> bool:
    """Tells whether a value needs no label to be a password: words and then a number, or a dozen random characters."""
    if not 8 <= len(value) <= 40 or shape_of(value) < Shape.MIXED or is_commit_or_uuid(value):
        return False
    if _WORDS_AND_A_NUMBER.re.fullmatch(value):
        return True
    return "_" not in value and "-" not in value and value not in (value.lower(), value.upper()) and is_random(value)


def is_commit_or_uuid(value: str) -> bool:
    return _COMMIT_OR_UUID.re.fullmatch(value) is not None


def is_public_id(value: str) -> bool:
    """Tells whether the prefix marks a public id: a Stripe object, a tool call, a wallet address or a checksum."""
    return _PUBLIC_ID.re.match(value) is not None


def describes(word: str) -> bool:
    """Tells whether a word is likely to describe a password, as "expired" and "erforderlich" do."""
    return _DESCRIPTION.re.search(word) is not None


def is_stand_in(value: str) -> bool:
    return _STAND_IN.re.match(value) is not None
