"""Gathers what the finders found, and replaces it."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from backstory.text.redact.commands import given_to_commands
from backstory.text.redact.database_keys import is_database_key
from backstory.text.redact.formats import in_known_formats
from backstory.text.redact.labels import Kind, labels_in
from backstory.text.redact.logins import given_at_a_login
from backstory.text.redact.seeds import seeds
from backstory.text.redact.sentences import REACH, announced
from backstory.text.redact.settings import assigned
from backstory.text.redact.spans import MARK, Pattern, Span, replaced, scanned, word_set
from backstory.text.redact.tables import in_columns
from backstory.text.redact.unlabelled import by_their_look
from backstory.text.redact.values import EVERYDAY, Shape, shape_of

# Removing a long secret can bring a label within reach of another. The bound keeps the time linear.
MOST_PASSES = 4
# Longer than any secret with its label, a private key included.
MARGIN = 16_000
LONGEST_READ_WHOLE, _PIECE = 2_100_000, 200_000
# The search of a huge text ends at about this many, since a mark of each is kept.
MOST_SECRETS = 100_000
_GAP = "\n[…]\n"
_Item = TypeVar("_Item")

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
        text = replaced(text, spans)
    return text


def abridged(text: str, limit: int, known: Callable[[str], Iterable[Span]] = lambda _: ()) -> str:
    """Leaves out the middle of a text that is far over the limit, so that `redact` need not read it.

    No secret is cut in two: the ends are searched with a margin, for what the rules and `known` find.
    """
    if len(text) > limit + 2 * MARGIN:
        text = replaced(text, _private(text))
    if len(text) <= limit + 2 * MARGIN:
        return text
    kept = (limit - len(_GAP)) // 2
    # Joined at the start of a line, so that a table's heading still stands over its last rows.
    head_end = text.find("\n", kept + MARGIN // 2, kept + MARGIN) + 1 or kept + MARGIN
    tail_start = text.find("\n", -kept - MARGIN, -kept - MARGIN // 2) + 1 or -kept - MARGIN
    ends = text[:head_end] + text[tail_start:]
    spans, tail = [*_found(ends), *known(ends)], len(ends) - kept
    return (
        replaced(ends[:kept], (span for span in spans if span[0] < kept))
        + _GAP
        + replaced(ends[tail:], ((max(start - tail, 0), end - tail) for start, end in spans if end > tail))
    )


def secrets_in(text: str) -> set[str]:
    """Returns what `redact` removes from this text and is distinctive enough to remove wherever else it stands."""
    secrets: set[str] = set()
    for piece in _pieces(text):
        secrets.update(_secret_values(piece))
        if len(secrets) >= MOST_SECRETS:
            break
    blocks = list(_private(text))
    for start, end in _from_both_ends(blocks)[:MOST_SECRETS]:
        if len(content := _PRIVATE_TAG.re.sub("", text[start:end]).strip()) >= 3:
            secrets.add(content)
    most = len(secrets) + MOST_SECRETS
    for piece in _pieces("\n".join(_PRIVATE_TAG.re.sub(" ", text[start:end]) for start, end in blocks)):
        tokens = (token.strip(".,;:?()[]<>") for token in set(_TOKEN.re.findall(piece)))
        secrets.update(part for token in tokens for part in _with_its_value(token) if _is_like_a_value(part))
        if len(secrets) >= most:
            break
    return {secret for secret in secrets if MARK not in secret and secret not in MARK}


def _secret_values(text: str) -> Iterator[str]:
    for _ in range(MOST_PASSES):
        private, found = list(_private(text)), list(_found(text))
        if not private and not found:
            break
        for value in {text[start:end] for start, end in found}:
            yield from filter(_is_distinctive, _with_its_value(value))
        text = replaced(text, private + found)


def _pieces(text: str) -> Iterator[str]:
    """Yields a huge text in overlapping pieces, since no other thread runs while a pattern reads one."""
    if len(text) <= LONGEST_READ_WHOLE:
        yield text
        return
    for at in _from_both_ends(range(0, len(text), _PIECE)):
        start = text.find("\n", max(at - MARGIN, 0), max(at - MARGIN // 2, 0)) + 1 or max(at - MARGIN, 0)
        yield text[start : text.find("\n", at + _PIECE, at + _PIECE + MARGIN) + 1 or at + _PIECE]


def _from_both_ends(items: Sequence[_Item]) -> list[_Item]:
    """Orders the items from both ends inwards, as the ends are what is stored of a huge text."""
    return [items[-1 - place // 2] if place % 2 else items[place // 2] for place in range(len(items))]


def _found(text: str) -> Iterator[Span]:
    scan = scanned(text)
    long_words = [word.span() for word in _LONG_WORD.re.finditer(text) if not _PLAIN.re.fullmatch(word[0])]
    yield from in_known_formats(scan, long_words)
    yield from given_to_commands(scan)
    yield from given_at_a_login(scan)
    yield from seeds(scan)
    guessed = list(by_their_look(scan, long_words))
    if labels := list(labels_in(text, scan.lowered)):
        guessed += [*assigned(text, labels), *announced(text, labels)]
        yield from in_columns(scan, labels)
    strong = [label.end for label in labels if label.kind is not Kind.KEY]
    for start, end in guessed:
        follows_a_label = bisect(strong, start) > bisect(strong, start - REACH)
        if not is_database_key(text, (start, end), follows_a_label=follows_a_label):
            yield start, end


def _private(text: str) -> Iterator[Span]:
    """Yields the spans of private blocks. Tags may nest, and one left open hides the rest."""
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


def _with_its_value(secret: str) -> list[str]:
    """Returns the secret and any value in it, so that `admin:hunter2` is also remembered as `hunter2`."""
    pair = _NAMED_PART.re.fullmatch(secret)
    return [secret, pair[1]] if pair else [secret]


def _is_distinctive(value: str) -> bool:
    least = 6 if value.isalpha() else 5
    return len(value) >= least and value.lower() not in _STOCK and shape_of(value) is not Shape.STAND_IN


def _is_like_a_value(token: str) -> bool:
    word = token.rstrip("!")
    odd = any(map(str.isdigit, word)) or any(symbol in word for symbol in "!@#$%^&*_+=") or word[1:] != word[1:].lower()
    return odd and _is_distinctive(token)
