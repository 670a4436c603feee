"""Gathers what the finders found, and replaces it."""

from collections.abc import Iterator

from backstory.text.redact.commands import given_to_commands
from backstory.text.redact.formats import in_known_formats
from backstory.text.redact.labels import labels_in
from backstory.text.redact.sentences import announced
from backstory.text.redact.settings import assigned
from backstory.text.redact.spans import MARK, Pattern, Span, scanned, word_set
from backstory.text.redact.tables import in_columns
from backstory.text.redact.unlabelled import by_their_look
from backstory.text.redact.values import EVERYDAY, Shape, shape_of

# Removing a long secret can bring a label within reach of another. The bound keeps the time linear.
MOST_PASSES = 4

_PRIVATE_TAG = Pattern(r"(?i)<(/?)private\s*+>")
# Every vendor's token and every random run is inside a long word that is not plain, and prose has few of those.
_LONG_WORD = Pattern(r"(?a)(?<![\w.:~+/=$,-])[\w.:~+/=$,-]{15,}+")
_PLAIN = Pattern(r"(?:[A-Z]?[a-z]{2,14}+(?![a-z])|[_./:,-])++")
_TOKEN = Pattern(r"""[^\s"'`“”\u3000-\u9fff\uff00-\uffef]++""")
_NAMED_PART = Pattern(r"[\w.@-]{1,60}+[:=/](?!/)(.++)")
# Passwords that are also the names of things, or what everybody types.
_STOCK = EVERYDAY | word_set("""
    admin administrator root guest test tests testing tester demo example sample dummy changeme changeit localhost
    local postgres postgresql mysql mariadb redis mongo mongodb oracle sqlite rabbitmq elastic grafana minio
    minioadmin neo4j keycloak docker ubuntu debian vagrant jenkins airflow wordpress django rails laravel supabase
    system manager master develop development staging production database server client service secrets welcome
    hello foobar login access 12345 123456 1234567 12345678 00000 000000 test-key test-token test-secret api-key
""")


def redact(text: str) -> str:
    for _ in range(MOST_PASSES):
        spans = [*_private(text), *_found(text)]
        if not spans:
            break
        text = _replaced(text, spans)
    return text


def secrets_in(text: str) -> set[str]:
    """What `redact` removes from this text and is distinctive enough to remove wherever else it stands."""
    secrets: set[str] = set()
    for _ in range(MOST_PASSES):
        private, found = list(_private(text)), list(_found(text))
        if not private and not found:
            break
        for start, end in private:
            content = _PRIVATE_TAG.re.sub("", text[start:end]).strip()
            if len(content) >= 3:
                secrets.add(content)
            tokens = (
                token.strip(".,;:?()[]<>") for token in _TOKEN.re.findall(_PRIVATE_TAG.re.sub(" ", text[start:end]))
            )
            secrets.update(part for token in tokens for part in _with_its_value(token) if _is_like_a_value(part))
        for start, end in found:
            secrets.update(part for part in _with_its_value(text[start:end]) if _is_distinctive(part))
        text = _replaced(text, private + found)
    return {secret for secret in secrets if MARK not in secret and secret not in MARK}


def _found(text: str) -> Iterator[Span]:
    scan = scanned(text)
    long_words = [word.span() for word in _LONG_WORD.re.finditer(text) if not _PLAIN.re.fullmatch(word[0])]
    yield from in_known_formats(scan, long_words)
    yield from by_their_look(scan, long_words)
    yield from given_to_commands(scan)
    if labels := list(labels_in(text, scan.lowered)):
        yield from assigned(text, labels)
        yield from announced(text, labels)
        yield from in_columns(scan, labels)


def _private(text: str) -> Iterator[Span]:
    """Tags may nest, and one left open hides the rest."""
    start = depth = 0
    for tag in _PRIVATE_TAG.re.finditer(text):
        if not tag[1]:
            start = start if depth else tag.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                yield start, tag.end()
    if depth:
        yield start, len(text)


def _replaced(text: str, spans: list[Span]) -> str:
    """Spans that overlap become one mark."""
    kept, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            kept += [text[done:start], MARK]
        done = max(done, end)
    return "".join(kept) + text[done:]


def _with_its_value(secret: str) -> list[str]:
    """`admin:hunter2` is also remembered as `hunter2`."""
    pair = _NAMED_PART.re.fullmatch(secret)
    return [secret, pair[1]] if pair else [secret]


def _is_distinctive(value: str) -> bool:
    least = 6 if value.isalpha() else 5
    return len(value) >= least and value.lower() not in _STOCK and shape_of(value) is not Shape.STAND_IN


def _is_like_a_value(token: str) -> bool:
    word = token.rstrip("!")
    odd = any(map(str.isdigit, word)) or any(symbol in word for symbol in "!@#$%^&*_+=") or word[1:] != word[1:].lower()
    return odd and _is_distinctive(token)
