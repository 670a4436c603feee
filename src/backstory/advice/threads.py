"""Gathers what a recall found into threads, and chooses what of them fits."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cache

from backstory.core.exchanges import IN_THE_CODE, Exchange, Fate
from backstory.core.records import TRUNKS, Hit, Memory, Quotation, Recall
from backstory.core.standings import Standing
from backstory.memory.history.past import History
from backstory.memory.search.gate import IN_THE_BRIEFING
from backstory.render.exchanges import line
from backstory.render.standings import with_its_proof
from backstory.render.threads import Entry, Quote, told, verdict
from backstory.text import cues
from backstory.text.passages import count_pieces, count_tokens, glimpse
from backstory.text.terms import telling_terms

# Room is kept for a line on another exchange that has this chance, or for two if none is sure to help.
LINE_TOKENS, WORTH_A_LINE, UNSURE = 100, 0.003, 0.6
# A quotation twice as long must be nearly twice as likely. To introduce it, and its exchange, takes some characters.
LENGTH_COST, INTRODUCTION, NEW_ENTRY, MOST_MISSES = 0.7, 40, 220, 6

# A quotation must be at least this likely, beside the best.
LEAST_SHARE, MOST_THREADS = 0.003, 3
RELATED, THE_SAME_CHORE, LONGEST_COMPARED = 0.25, 0.5, 600
LONGEST_ANSWER = 80
FOR_STANDINGS = 0.45  # Of the room. The rest is for what was said, since a model may have missed the point.
NO_ROOM = "What matches does not fit in `recall.max_tokens`."
NOTE_TOKENS = 10  # Kept for saying how much is left out.

# It is given an exchange's fate and its first memory, or else None and a memory by itself.
InTheCode = Callable[[Fate | None, Memory], str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Reader:
    """Whoever the threads are told to."""

    max_tokens: int
    fits: Callable[[str], bool] = lambda _: True
    zone: tzinfo | None = None
    held: frozenset[int] = frozenset()
    wants_commands: bool = False
    with_banks: bool = False  # Each thread names its project.
    asks: bool = False  # A question may span many conversations.
    standing: InTheCode = lambda _fate, _memory: ""


@dataclass(frozen=True, slots=True)
class Telling:
    text: str
    hits: tuple[Hit, ...]  # The best of each entry.
    memories: tuple[Memory, ...]  # They need not be given again to anyone who has read the text.
    why_silent: str = ""


def tell(history: History, found: Recall, reader: Reader) -> Telling:
    hits = _as_said(found.hits)
    exchanges, fates = history.around_each([hit.memory for hit in hits]) if hits else ([], {})
    return _Threads(exchanges, fates, found, reader).filled(hits)


class _Threads:
    def __init__(self, exchanges: Sequence[Exchange], fates: Mapping[int, Fate], found: Recall, reader: Reader) -> None:
        self._fates, self._found, self._reader = fates, found, reader
        self._by_id = {one.id: one for one in exchanges}
        self._by_time = {(one.first.bank, one.first.document, one.first.exchange): one for one in exchanges}
        self._by_place = {(one.first.bank, one.first.document, one.place): one for one in exchanges}
        self._entries: dict[str, Entry] = {}  # By the id that opens each, the best first.
        self._settled: dict[str, Standing] = {}  # By id, the best first.
        self._texts: dict[object, str] = {}
        self._pieces_in = cache(count_pieces)
        self._best: dict[str, Hit] = {}
        self._best_odds = max((one.odds for one in found.quotations), default=-math.inf)

    def filled(self, hits: Sequence[Hit]) -> Telling:
        # An exchange says more of its commit than the message does.
        made = {step.subject for hit in hits if (one := self._exchange_of(hit.memory)) for step in one.commits}
        found, hits = hits, [hit for hit in hits if self._is_wanted(hit.memory, made)]
        for hit in (one for one in hits if Standing.of(one.memory)):
            room = self._reader.max_tokens * (FOR_STANDINGS if self._settled or self._found.quotations else 1)
            self._add([(hit, Quotation(hit.memory.number, 0, 0))], room)
        self._quote(hits, self._room_for_quotes(hits))
        lines, named = self._lines([one for one in hits if not Standing.of(one.memory)])
        given = [one.memory for one in self._settled.values()]
        given += [one for entry in self._entries.values() for one in self._given(entry)]
        given += [one for hit in named for one in (*self._ends(self._exchange_of(hit.memory)), hit.memory)]
        if not (text := "\n".join(filter(None, [self._text(self._entries), *lines]))):
            return Telling("", (), (), self._why_silent(found, hits))
        return Telling(text, (*self._best.values(), *named), tuple({one.id: one for one in given}.values()))

    def _why_silent(self, found: Sequence[Hit], wanted: Sequence[Hit]) -> str:
        exchanges = [one for hit in wanted or found if (one := self._exchange_of(hit.memory))]
        if not wanted:
            is_marked = any(one.is_unhelpful for one in exchanges) or any(hit.memory.unhelpful for hit in found)
            return f"What matches is {'marked as not helpful' if is_marked else 'a question that got no answer'}."
        if any(glimpse(one.first.fingerprint) in self._reader.held for one in exchanges[:1]):
            return IN_THE_BRIEFING
        ids = {None, *(hit.memory.id for hit in wanted)}
        is_reversed = all(hit.revised_by not in ids for hit in wanted)
        return "What matches was reversed later, and is not given without that." if is_reversed else NO_ROOM

    def _lines(self, hits: Sequence[Hit]) -> tuple[list[str], list[Hit]]:
        """Returns a line for each other likely exchange that there is room for, and the hits that those name."""
        quoted = {*self._settled, *(one.memory.id for entry in self._entries.values() for one in entry.quotes)}
        lines, named, left_out, told = list[str](), list[Hit](), set[int](), self._text(self._entries)
        likely = (one for one in hits if one.chance >= WORTH_A_LINE or self._reader.asks)
        room = self._reader.max_tokens - NOTE_TOKENS * self._reader.asks
        for hit in sorted(likely, key=lambda one: -one.chance):
            exchange, is_misleading = self._exchange_of(hit.memory), hit.revised_by not in (None, *quoted)
            if exchange and not (is_misleading or self._is_named(exchange, named)):
                more = self._line(exchange, hit)
                if self._fits("\n".join([told, *lines, more]), room):
                    lines, named = [*lines, more], [*named, hit]
                else:
                    left_out.add(exchange.id)
        note = f"({len(left_out)} more did not fit.)"
        has_room = self._fits("\n".join([told, *lines, note]), self._reader.max_tokens)
        return [*lines, *[note] * bool(left_out and self._reader.asks and has_room and (told or lines))], named

    def _line(self, exchange: Exchange, hit: Hit) -> str:
        day = f"{exchange.first.said_at.astimezone(self._reader.zone):%Y-%m-%d}"
        text = self._placed(
            f"- [{exchange.first.short_id}] {day} {line(exchange, hit.memory, self._found.terms)}", hit.memory
        )
        if (answer := self._next(exchange)) and answer.request and _awaits_a_word(exchange):
            text += f" → {answer.first.origin}: {verdict(answer.first.text, LONGEST_ANSWER)}"
        return text + f" ({self._standing(exchange)})" * bool(self._removal(exchange))

    def _placed(self, text: str, memory: Memory) -> str:
        return f"- In {memory.bank}: {text.removeprefix('- ')}" if self._reader.with_banks else text

    def _quote(self, hits: Sequence[Hit], room: float) -> None:
        """Adds quotations in the order of their worth for the room that they take."""
        by_id, parts = {hit.memory.id: hit for hit in hits}, defaultdict[int, list[Quotation]](list)
        for one in self._found.quotations:
            parts[one.number].append(one)

        def parts_of(hit: Hit) -> list[Quotation]:
            is_whole = hit.answers or hit.memory.id in revisions or hit.memory.quote
            return parts[hit.memory.number] * (not is_whole) or [
                Quotation(hit.memory.number, 0, len(hit.memory.text), hit.score)
            ]

        def worth(pair: tuple[Hit, Quotation]) -> float:
            size = pair[1].end - pair[1].start + INTRODUCTION + NEW_ENTRY * (self._key(pair[0]) not in self._entries)
            return pair[1].odds - LENGTH_COST * math.log(size)

        revisions = {hit.revised_by for hit in hits}
        said = (hit for hit in hits if not Standing.of(hit.memory))
        waiting, misses = [(hit, one) for hit in said for one in parts_of(hit) if not self._is_proof(hit, one)], 0
        while waiting and misses < MOST_MISSES:
            together = [waiting.pop(max(range(len(waiting)), key=lambda place: worth(waiting[place])))]
            if not self._is_worth_it(*together[0]):
                continue
            # What was reversed is never shown without what reversed it.
            while (later := by_id.get(together[-1][0].revised_by or "")) and len(together) <= len(hits):
                together.append((later, parts_of(later)[0]))
            if together[-1][0].revised_by is None:
                misses += not self._add(together, room if self._best else self._reader.max_tokens)

    def _is_proof(self, hit: Hit, part: Quotation) -> bool:
        """Tells whether a standing has quoted these words already."""
        words = " ".join(hit.memory.text[part.start : part.end].split())
        return any(words in (one.memory.quote or "") for one in self._settled.values())

    def _is_worth_it(self, hit: Hit, part: Quotation) -> bool:
        """Spare room is no reason to quote more, let alone to tell another thread."""
        if not self._entries:
            return True
        told = {one.first.document for one in self._entries.values() if one.exchange}
        is_one_more = self._exchange_of(hit.memory) and hit.memory.document not in told
        if is_one_more and len(told) >= MOST_THREADS * (1 + self._reader.asks):
            return False
        return part.odds >= math.log(LEAST_SHARE) + self._best_odds

    def _key(self, hit: Hit) -> str:
        return exchange.first.id if (exchange := self._exchange_of(hit.memory)) else hit.memory.id

    def _room_for_quotes(self, hits: Sequence[Hit]) -> float:
        """The more a question's chances are spread, the more room goes to a line on each exchange."""
        room = self._reader.max_tokens - LINE_TOKENS * (1 + (self._found.chance < UNSURE))
        if not self._reader.asks:
            return room
        best = max((hit.chance for hit in hits), default=0) / self._found.chance
        return room * min(2 * best, 1)

    def _exchange_of(self, memory: Memory) -> Exchange | None:
        return self._by_time.get((memory.bank, memory.document, memory.exchange))

    def _is_wanted(self, memory: Memory, commits: set[str]) -> bool:
        if exchange := self._exchange_of(memory):
            is_unanswered = len(exchange.messages) == 1 and memory.text.endswith("?") and exchange.request
            return not (exchange.is_unhelpful or (is_unanswered and not memory.interrupted))
        return not (memory.unhelpful or (memory.kind == "commit" and memory.text.partition("\n")[0] in commits))

    def _is_named(self, exchange: Exchange, named: Sequence[Hit]) -> bool:
        is_briefed = glimpse(exchange.first.fingerprint) in self._reader.held and not self._reader.asks
        before = (self._exchange_of(one.memory) for one in named)
        is_briefed |= any(one and _awaits_a_word(one) and self._next(one) is exchange for one in before)
        is_briefed |= any(entry.answer is exchange for entry in self._entries.values())
        return (
            is_briefed
            or exchange.first.id in self._entries
            or exchange in (self._exchange_of(one.memory) for one in named)
        )

    def _add(self, quoted: Sequence[tuple[Hit, Quotation]], room: float) -> bool:
        """Adds these quotations, each with the exchange that undid its own, if all of that fits."""
        entries, best, before = dict(self._entries), dict(self._best), dict(self._settled)
        for hit, part in quoted:
            if standing := Standing.of(hit.memory):
                self._settled[hit.memory.id], best[hit.memory.id] = standing, hit
                continue
            exchange, key, quote = (
                self._exchange_of(hit.memory),
                self._key(hit),
                Quote(hit.memory, part.start, part.end),
            )
            entry = entries.get(key) or self._entry(exchange, hit.memory, is_first=not entries)
            entries[key] = replace(entry, quotes=(*entry.quotes, *[quote] * (quote not in entry.quotes)))
            best.setdefault(key, hit)
            for later in self._sequels(exchange):
                entries.setdefault(later.first.id, self._entry(later, later.first, is_first=False))
        if fits := self._fits(self._text(entries), room):
            self._entries, self._best = entries, best
        else:
            self._settled = before
        return fits

    def _entry(self, exchange: Exchange | None, memory: Memory, *, is_first: bool) -> Entry:
        if exchange is None:
            return Entry(None, standing=self._reader.standing(None, memory))
        answer, asked = self._next(exchange), set(telling_terms(exchange.first.text))
        standing = self._standing(exchange)
        return Entry(
            exchange,
            standing=standing,
            answer=answer if answer and (_awaits_a_word(exchange) or self._may_judge(answer)) else None,
            with_commands=is_first
            and self._reader.wants_commands
            and sum(self._found.terms.get(term, 0) for term in asked) >= THE_SAME_CHORE,
        )

    def _may_judge(self, answer: Exchange) -> bool:
        said = answer.first.text
        is_related = not self._found.terms.keys().isdisjoint(telling_terms(said))
        return is_related or (cues.may_be_a_verdict(said) and not answer.is_routine_later) or cues.objects(said)

    def _standing(self, exchange: Exchange) -> str:
        """A removal may be on another branch, or have been put back, so the checkout has the last word."""
        fate, removal = self._fates.get(exchange.id), self._removal(exchange)
        in_the_code = self._reader.standing(fate, exchange.first) if fate else ""
        return "; ".join(filter(None, [removal, in_the_code * (not removal or in_the_code == IN_THE_CODE)]))

    def _removal(self, exchange: Exchange) -> str:
        if not (undoing := self._undoing(exchange)):
            return ""
        fate, branch = self._fates[exchange.id], undoing.first.branch
        some = f"{fate.undone} of its {len(fate.lines)} lines" if fate.undone < len(fate.lines) else ""
        where = f", on branch {branch}" * (branch not in (*TRUNKS, exchange.first.branch))
        return f"[{undoing.first.short_id}] removed {some or 'the lines that it added'}{where}"

    def _next(self, exchange: Exchange) -> Exchange | None:
        found = self._by_place.get((exchange.first.bank, exchange.first.document, exchange.place + 1))
        return None if found is None or found.is_unhelpful else found

    def _sequels(self, exchange: Exchange | None) -> list[Exchange]:
        """Returns the exchanges that undid this one's work, or put it back, and so on to the last of them."""
        found = [exchange] if exchange else []
        for one in found:
            if undoing := self._undoing(one):
                restoring = self._by_id.get(self._fates[one.id].restored_by or 0)
                found += [new for new in (undoing, restoring) if new and not new.is_unhelpful and new not in found]
        return found[1:]

    def _undoing(self, exchange: Exchange) -> Exchange | None:
        fate = self._fates.get(exchange.id)
        if not (fate and (found := self._by_id.get(fate.undone_by or 0))) or found.is_unhelpful:
            return None
        # A few lines of a large change may have gone for a reason that has nothing to do with the query.
        said = " ".join(one.text[:LONGEST_COMPARED] for one in (found.request, found.reply) if one)
        is_related = sum(self._found.terms.get(term, 0) for term in telling_terms(said)) >= RELATED
        return (
            found if is_related or not fate.is_mostly_kept or found.first.document == exchange.first.document else None
        )

    def _text(self, entries: Mapping[str, Entry]) -> str:
        """A conversation is one thread, and an exchange that undid another belongs to that one's."""
        joined: dict[str, str] = {}
        for entry in entries.values():
            thread = joined.setdefault(own := entry.first.document if entry.exchange else entry.first.id, own)
            for later in self._sequels(entry.exchange):
                joined.setdefault(later.first.document, thread)
        threads = defaultdict[str, list[Entry]](list)
        for entry in entries.values():
            threads[joined[entry.first.document if entry.exchange else entry.first.id]].append(entry)
        ordered = [sorted(some, key=lambda one: (one.first.said_at, one.first.number)) for some in threads.values()]
        if self._found.looks_back:
            ordered.sort(key=lambda some: some[0].first.said_at)
        zone = self._reader.zone
        parts = [(with_its_proof(one, zone, self._fate_of(one)), one.memory) for one in self._settled.values()]
        parts += [(self._told(some), some[0].first) for some in ordered]
        return "\n".join(self._placed(*part) for part in parts)

    def _told(self, thread: Sequence[Entry]) -> str:
        """Each try changes one thread, so the text of the others is kept."""
        key = tuple(
            (one.first.id, one.with_commands, *((part.memory.number, *part[1:]) for part in one.quotes))
            for one in thread
        )
        if key not in self._texts:
            self._texts[key] = told(thread, self._reader.zone, self._found.terms)
        return self._texts[key]

    def _fate_of(self, standing: Standing) -> str:
        """A model may never have seen the exchange that took this work back."""
        exchange = self._exchange_of(standing.memory)
        is_undone = exchange and standing.kind != "rejected" and self._removal(exchange)
        return self._standing(exchange) if exchange and is_undone else ""

    def _fits(self, text: str, room: float) -> bool:
        return self._tokens(text) <= room and self._reader.fits(text)

    def _tokens(self, text: str) -> int:
        """Each try changes few lines, so the counts of the others are kept."""
        return count_tokens(text, lambda _: sum(map(self._pieces_in, text.split("\n"))))

    def _given(self, entry: Entry) -> list[Memory]:
        return [*self._ends(entry.exchange), *(one.memory for one in entry.quotes)]

    def _ends(self, exchange: Exchange | None) -> list[Memory]:
        return [exchange.first, *([exchange.reply.first] if exchange.reply else [])] if exchange else []


def _awaits_a_word(exchange: Exchange) -> bool:
    return exchange.outcome in ("proposed", "accepted", "planned", "interrupted") or bool(exchange.question)


def _as_said(hits: Sequence[Hit]) -> list[Hit]:
    """Swaps a model's fact for the words that it quotes: the fact only helps to find their exchange."""
    said, kept = " ".join(hit.memory.text for hit in hits if hit.memory.kind != "fact"), []
    for hit in hits:
        fact = hit.memory
        if Standing.of(fact) or not (fact.kind == "fact" and fact.exchange and fact.quote):
            kept.append(hit)
        elif fact.quote not in said:
            kept.append(hit if fact.edited_at else replace(hit, memory=replace(fact, kind="message", text=fact.quote)))
    return kept
