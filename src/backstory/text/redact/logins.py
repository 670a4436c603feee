"""Passwords that no label names, in a sentence about logging in: "sign in as USER with VALUE"."""

from collections.abc import Callable, Iterator

from backstory.text.redact.spans import QUOTED, Match, Pattern, Scan, Span, without_quotes, word_set
from backstory.text.redact.values import EVERYDAY, Shape, describes, is_password, is_surely_a_password, shape_of

_LOG_IN = r"""(?: (?:log|sign)(?:s|ged|ging|ed|ing)?(?:[ ](?:me|us|yourself|back))*[ -]?(?:in|on|up)(?:to)?
    | auth(?:enticat(?:e|es|ed|ing|ion)|ed|ing)? | (?:re)?connect(?:s|ed|ing)? | ssh(?:ed|ing|'d)? | sftp | rdp
    | bind(?:s|ing)? | (?:get|got|getting)[ ]in | su[ ]to )"""
_ADDRESS = r"""[`"'<*]{0,2}[\w.+-]{1,60}+@[\w-]{1,60}+(?:\.[\w-]{1,30}+){0,5}+[`"'>*]{0,2}"""
_USER = r"""(?:(?:the|an?|my|our|user)[ ]){0,2}(?P<user>[^\s]{1,80}?)(?:[ ](?:user|account|role|admin))?
    (?:[ ]\([^()\n]{1,40}+\))?"""
# Such as "to the staging site". It does not run into the next sentence.
_WHERE = r"(?:[ ][^\s]{1,100}+(?<![.!?;])){0,6}?"
_WITH = r"(?:with|using|via|w/|and[ ](?:use|enter|type))(?:[ ](?:this|just|the[ ]usual))?"
_VALUE = rf"(?P<value>{QUOTED}|[^\s]{{4,100}}+)"

# The other patterns are tried only where these quick ones match, in the text in lower case.
_VERB = Pattern(rf"(?x){_LOG_IN}\b")
_LINK = Pattern(r" (?:(?:as|with|using|via|w/)(?=[\s:])|(?P<purpose>to|for|when)(?= (?:log|sign|auth|get in)))")
_REACH = 150
_DIGITS = frozenset("0123456789")

_AS_USER_WITH = Pattern(
    rf"(?ix){_WHERE}[ ]as[ ]{_USER},?(?:[ ](?:on|to|at|in|into|again|first|now|please)\b{_WHERE})?"
    rf"[ ]{_WITH}:?\s{{1,3}}+{_VALUE}"
)
# In these only the look of the value tells a password from anything else.
_AFTER_THE_VERB = (
    Pattern(
        rf"""(?ix){_WHERE}[ ](?:as|with|using)[ ](?:{_ADDRESS}|admin|root)
        (?:,?[ ](?:and|with|using|[/|:+&–—-])[ ]|[,:][ ]|[ ]\(|\s){_VALUE}"""
    ),
    Pattern(rf"(?ix){_WHERE}[ ]{_WITH}[ ]{_VALUE}[ ]as[ ]"),
    Pattern(rf"(?ix){_WHERE}[ ]as[ ][^\s]{{1,80}}+[ ](?:and|/)[ ]{_VALUE}"),
)
# With no user, or no word for logging in, the value must leave still less doubt.
_WITHOUT_A_USER = Pattern(rf"(?ix)(?:(?<=[io]n)|(?<=ate)|(?<=su[ ]to)[ ]\w{{1,30}}+)[ ]{_WITH}[ ]{_VALUE}")
_WITHOUT_A_VERB = Pattern(rf"(?ix)[ ](?:as[ ][\w.@+-]{{2,80}}+[ ])?(?:with|using)[ ]{_VALUE}")
_GAINS_ACCESS = Pattern(r"(?i)\b(?:try|tried|access|regist|open|in$)")
_ENDS_IN_AN_ADDRESS = Pattern(rf"(?<!\S){_ADDRESS}$")
_BEFORE_THE_VERB = Pattern(rf"(?ix)\b(?:use|try)[ ](?:[^\s]{{1,80}}+[ ](?:with|and|/)[ ])?{_VALUE}$")
_WORDS_AND_DIGITS = Pattern(r"[A-Za-z]{4,}+\d{2,}+[a-z]?[!@#$%&*]*+")
_IS_ADDRESS = Pattern(_ADDRESS)
_CLAUSE_ENDS = Pattern(r"[.,;!?)]*+[ \t]*+(?:$|\n)|[.,;!?] | (?:and|then|to|please) ")
_SETTING_OR_PLACE = Pattern(r"^[\w.-]++=[^=]|://|^[~./-]|^\w++/\w++/|\[redacted|^id_|^[a-z_]++\(")
_PARTS = Pattern(r"[^\W\d_]++")
# What one logs in with, other than a password. A version may follow the name.
_MEANS = word_set("""
    sso saml oidc openid oauth ldap kerberos gssapi ntlm scram sha md tls ssl mtls iam mfa totp otp sms webauthn fido
    passkey passkeys yubikey biometrics fingerprint touchid faceid magic link cookie cookies session sessions tokens
    keys certificate certificates cert certs creds google github gitlab apple facebook microsoft azure entra okta auth
    clerk cognito firebase supabase keycloak nextauth twitter linkedin slack discord chrome chromium firefox safari
    edge webkit incognito playwright puppeteer selenium cypress postman insomnia curl httpie psql pgadmin psycopg pgcli
    mysql mysqlsh mongosh sqlcmd sqlplus dbeaver datagrip prisma sqlalchemy asyncpg paramiko boto putty openssh sudo
    docker kubectl gcloud terraform ansible python node jdbc odbc sqlite websocket websockets peer trust ident
    success care caution ease errors issues problems privileges permissions rights access defaults nothing anything
    them him impersonation mobile desktop browser api cli v ec rsa ed
""")


def given_at_a_login(scan: Scan) -> Iterator[Span]:
    text, read = scan.text, 0
    for link in _LINK.re.finditer(scan.lowered):
        at = link.start()
        for verb in _VERB.re.finditer(scan.lowered, max(read, at - _REACH), at + 1):
            read = verb.end()
            if not text[verb.start() - 1 : verb.start()].isalnum():
                yield from _after_a_verb(text, verb)
        if link["purpose"]:
            yield from _if_it_is(is_password, _BEFORE_THE_VERB.re.search(text, max(0, at - _REACH), at))
        elif (found := _WITHOUT_A_VERB.re.match(text, at)) and not _DIGITS.isdisjoint(found["value"]):
            lead = _GAINS_ACCESS if link[0] == " as" else _ENDS_IN_AN_ADDRESS
            if lead.re.search(text, max(0, at - 80), at) or "@" in text[at : found.start("value")]:
                yield from _if_it_is(_leaves_no_doubt, found)


def _after_a_verb(text: str, verb: Match) -> Iterator[Span]:
    if found := _AS_USER_WITH.re.match(text, verb.end()):
        start, end, is_quoted = _value_in(found)
        value = text[start:end]
        if _may_be_one(value) and (_looks_like_one(value) or _stands_as_one(verb[0], found, value, end, is_quoted)):
            yield start, end
    for pattern in _AFTER_THE_VERB:
        yield from _if_it_is(is_password, pattern.re.match(text, verb.end()))
    yield from _if_it_is(_leaves_no_doubt, _WITHOUT_A_USER.re.match(text, verb.end()))


def _if_it_is(is_enough: Callable[[str], bool], found: Match | None) -> Iterator[Span]:
    if found:
        start, end, _ = _value_in(found)
        if _may_be_one(value := found.string[start:end]) and _looks_like_one(value) and is_enough(value):
            yield start, end


def _leaves_no_doubt(value: str) -> bool:
    has_a_digit = not _DIGITS.isdisjoint(value)
    return has_a_digit and (is_surely_a_password(value) or _WORDS_AND_DIGITS.re.fullmatch(value) is not None)


def _value_in(found: Match) -> tuple[int, int, bool]:
    span = found.span("value")
    if (inner := without_quotes(found.string, *span)) != span:
        return *inner, True
    value = found["value"]
    start = span[0] + len(value) - len(value.lstrip("(").removeprefix("**"))
    return start, start + len(found.string[start : span[1]].rstrip(".,;:)?\"'`").removesuffix("**")), False


def _may_be_one(value: str) -> bool:
    if len(value) < 4 or _SETTING_OR_PLACE.re.search(value) or shape_of(value) < Shape.NAME:
        return False
    parts = _PARTS.re.findall(value.lower())
    # "Google2024!" is a password, and "psycopg2" is not.
    is_bare = sum(map(str.isdigit, value)) < 2 or not value[0].isalpha() or "-" in value or "." in value
    return not (parts and is_bare and all(part in _MEANS or part in EVERYDAY for part in parts))


def _looks_like_one(value: str) -> bool:
    shape = shape_of(value)
    if shape is Shape.MIXED:
        return is_password(value) or (len(value) >= 6 and not set(value).isdisjoint("0123456789!@#$%^&*"))
    return shape is Shape.OPAQUE


def _stands_as_one(verb: str, found: Match, value: str, end: int, is_quoted: bool) -> bool:
    """Tells whether a word or number stands where only a password would: in quotes, or at the end of the clause."""
    text, shape = found.string, shape_of(value)
    ends_the_clause = _CLAUSE_ENDS.re.match(text, end) is not None
    if is_quoted:
        return text[end] != "`" or (shape is not Shape.PHRASE and _IS_ADDRESS.re.fullmatch(found["user"]) is not None)
    if shape is Shape.NUMBER:
        return ends_the_clause
    if value.count("-") > 2:
        return ends_the_clause  # A passphrase.
    # One connects with all sorts of programs, so a word needs a person who logs in.
    is_a_person = verb.startswith(("log", "sign")) or _IS_ADDRESS.re.fullmatch(found["user"]) is not None
    return is_a_person and ends_the_clause and len(value) >= 6 and not describes(value) and "_" not in value
