"""Has a model read a document's new passages, and stores what holds up: facts, digests and preferences."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from sqlalchemy import Connection

from backstory.core.errors import BackstoryError
from backstory.core.exchanges import Digest
from backstory.core.guidance import Job, Profile
from backstory.core.records import GUESSED, USER, YEARS, Filter, Memory, Turn
from backstory.memory import drafts
from backstory.memory.habits import quoting
from backstory.memory.learning import prompts, record
from backstory.memory.learning.grounding import as_written, borrowed_from, is_grounded, source_of
from backstory.memory.learning.learner import Learner
from backstory.memory.learning.record import Record
from backstory.memory.meter import Meter, quoted
from backstory.models.llm.calls import ModelError
from backstory.storage import documents, learning, memories, transcripts
from backstory.text import cues
from backstory.text.clean import clean, shortened
from backstory.text.lessons import is_one_off
from backstory.text.passages import PASSAGE_CHARACTERS, count_tokens
from backstory.text.terms import telling_terms

MOST_READ, MOST_FACTS = 5000, 60
REPLY_TOKENS, TOKENS_AN_EXCHANGE, OF_FACTS_ALONE = 500, 200, 4000
# Known facts are shown so that they can be superseded.
KNOWN_SHARE, FEWEST_KNOWN_TOKENS, MOST_KNOWN_TOKENS, SEARCHES = 0.05, 100, 600, 8
# A model that misquotes more often than this cannot be trusted to tell a preference from a request.
RELIABLE = 0.7
_TOOL_OUTPUT = ("command", "failure")
_SAMPLE = '#1 2026-01-05\nuser: "Keep sessions in Redis, since the pods restart."\nassistant: "They are in Redis now."'


def extract(learner: Learner, bank_id: int, job: Job) -> bool:
    """Learns from one batch of a document's passages, in one call. Returns whether there may be more."""
    profile = learner.profiles.get(job.bank)
    with learner.store.database.reading() as db:
        due = learning.due_passages(db, bank_id, job.subject, MOST_READ)
    shown = _record(learner.meter, profile, due, job.attempts)
    held = [one for one in shown.passages if not one.true_until]
    reply: prompts.Facts | prompts.Digests = prompts.Facts(facts=[])
    known = list[Memory]()
    if profile.extract and any(not cues.is_small_talk(one.text) for one in held):
        known = _known_facts(learner, job.bank, held, count_tokens(shown.text))
        lines = ["Known facts:", *(f"{fact.short_id} {quoted(fact.text)}" for fact in known)] if known else []
        reply = _ask(learner.meter, profile, job.bank, "facts", "\n".join([*lines, shown.text]), len(shown.exchanges))
    with learner.store.database.writing() as db:
        if not (learning.unchanged(db, shown.passages, due=True) and learning.unchanged(db, known)):
            return True
        keeper = _Keeper(learner, db, held, known)
        stored = keeper.facts(reply.facts[:MOST_FACTS])
        if isinstance(reply, prompts.Digests):
            digests = keeper.digests(reply.exchanges, shown)
            if digests and len(stored + digests) >= RELIABLE * (len(reply.facts) + len(reply.exchanges)):
                keeper.preferences(reply.preferences)
            stored += digests
        memories.update(db, [one.number for one in shown.passages], learning=None)
        is_whole = not learning.due_passages(db, bank_id, job.subject, 1)
        if stored and is_whole and is_grounded(reply.summary, [shown.text]):
            documents.update(db, bank_id, job.subject, summary=shortened(clean(reply.summary), 400))
        if stored and profile.consolidate:
            learner.store.expect_job(db, bank_id, "consolidate")
    learner.intake.publish(bank_id, stored)
    return not is_whole


def try_out(meter: Meter) -> None:
    """Checks that the model works, with a call like a real one."""
    try:
        _ask(meter, Profile(), "", "doctor", _SAMPLE, record.MOST_EXCHANGES if meter.room() > 20_000 else 1)
    except ModelError as error:
        raise BackstoryError(str(error)) from None


def overhead(meter: Meter, profile: Profile, *, for_exchanges: bool) -> int:
    shape = prompts.Digests if for_exchanges else prompts.Facts
    return meter.cost_of(shape, prompts.instructions(profile, for_exchanges=for_exchanges))


def _record(meter: Meter, profile: Profile, due: Sequence[Memory], attempts: int) -> Record:
    of_an_agent = [one for one in due if one.agent and one.exchange]
    fixed = overhead(meter, profile, for_exchanges=bool(of_an_agent))
    # After a failure a smaller batch may fit where the last was cut off.
    room = int((min(meter.room(), meter.settings.daily_tokens // 2) - fixed - FEWEST_KNOWN_TOKENS) / (1 + KNOWN_SHARE))
    room = max(min(room, sum(count_tokens(one.text) for one in due)) >> attempts if attempts else room, 100)
    return record.of_exchanges(of_an_agent, room, fixed) if of_an_agent else record.of_passages(due, room)


def _ask(
    meter: Meter, profile: Profile, bank: str, purpose: str, text: str, exchanges: int
) -> prompts.Facts | prompts.Digests:
    told = prompts.instructions(profile, for_exchanges=bool(exchanges))
    if exchanges:
        return meter.ask_for(prompts.Digests, bank, purpose, told, text, REPLY_TOKENS + TOKENS_AN_EXCHANGE * exchanges)[
            0
        ]
    return meter.ask_for(prompts.Facts, bank, purpose, told, text, OF_FACTS_ALONE)[0]


def _known_facts(learner: Learner, bank: str, batch: Sequence[Memory], tokens: int) -> list[Memory]:
    room = min(max(KNOWN_SHARE * tokens, FEWEST_KNOWN_TOKENS), MOST_KNOWN_TOKENS)
    turning = (one for one in batch if not one.agent or (one.kind == "message" and cues.marks_a_turn(one.text)))
    known: dict[str, Memory] = {}
    for passage in sorted(turning, key=lambda one: not cues.marks_a_turn(one.text))[:SEARCHES]:
        found = learner.searcher.recall(bank, passage.text, max_tokens=120, budget="low", where=Filter(kinds=("fact",)))
        for fact in (hit.memory for hit in found.hits if not hit.memory.form):
            if fact.id not in known and (room := room - count_tokens(fact.text) - record.ENTRY_TOKENS) >= 0:
                known[fact.id] = fact
    return list(known.values())


@dataclass(frozen=True, slots=True)
class _Keeper:
    learner: Learner
    db: Connection
    batch: Sequence[Memory]
    known: Sequence[Memory]  # The earlier facts that the model was shown.

    def facts(self, facts: Sequence[prompts.Finding]) -> list[int]:
        stored: dict[int, Memory] = {}
        for place, finding in enumerate(facts):
            fact = prompts.Fact.model_validate(finding.model_dump())
            source, text = source_of(fact.quote, self.batch), clean(fact.text)
            if source is None or any(one.text == text for one in stored.values()):
                continue
            causes = [stored[cause] for cause in fact.caused_by if cause in stored]
            # Naming its causes' entities links it to them in the graph.
            entities = (*fact.entities[:10], *(name for cause in causes for name in cause.entities[:3]))
            caused_by = {"caused_by": " ".join(cause.id for cause in causes)} if causes else {}
            kind = fact.type if isinstance(finding, prompts.Fact) else source.type
            more = {"type": kind, "learning": "due", **_occurred(fact)}
            if new := self._derive(text, fact.quote, source, more, entities, caused_by):
                stored[place] = new
                # A web page or a log must not be able to overrule what people said.
                for old in self.known if source.kind not in _TOOL_OUTPUT else ():
                    shared = set(telling_terms(old.text)).intersection(telling_terms(text))
                    is_plausible = len(shared) > 1 or cues.marks_a_turn(source.text)
                    if old.short_id in fact.supersedes and old.said_at <= source.said_at and is_plausible:
                        learning.supersede(self.db, old, new.number, new.id, source.said_at, new.learned_at)
        return [fact.number for fact in stored.values()]

    def digests(self, digests: Sequence[prompts.Digest], shown: Record) -> list[int]:
        stored = []
        for number, found in {one.number: one for one in digests}.items():
            own = [one for some in shown.exchanges[number - 1 : number] for one in some if not one.true_until]
            title, outcome, left = (clean(text) for text in (found.title, found.outcome, found.open))
            left = left if is_grounded(left, [shown.text]) else ""
            if own and not is_grounded(title, [shown.text]):
                title = own[0].text
            digest = Digest(title=shortened(title, 90), outcome=shortened(outcome, 280), left_open=shortened(left, 200))
            if (source := source_of(found.quote, own)) and title and outcome:
                new = self._derive(digest.text, found.quote, source, {"form": "digest", "type": "experience"})
                stored += [new.number] if new else []
        return stored

    def preferences(self, quotes: Sequence[str]) -> None:
        typed = [one for one in self.batch if one.speaker == USER and one.kind == "message"]
        for quote in quotes:
            if (source := source_of(quote, typed)) and not is_one_off(quote):
                now = memories.numbered(self.db, [source.number])[source.number]
                with suppress(BackstoryError):
                    if (not now.lesson or GUESSED in now.metadata) and quoting.teach(self.db, now, quote):
                        memories.update(self.db, [now.number], metadata=now.metadata | {GUESSED: "yes"})

    def _derive(
        self,
        text: str,
        quote: str,
        source: Memory,
        more: Mapping[str, Any],
        entities: tuple[str, ...] = (),
        metadata: Mapping[str, str] = {},
    ) -> Memory | None:
        around = [one for one in self.batch if one.exchange == source.exchange]
        if len(text) > PASSAGE_CHARACTERS or not is_grounded(text, (one.text for one in self.batch)):
            return None
        shared = {name: getattr(source, name) for name in ("speaker", "branch", "author", "commit", "context", "tags")}
        turn = Turn(
            text=text,
            kind="fact",
            at=source.said_at,
            entities=entities,
            metadata={**source.metadata, **metadata},
            **shared,
        )
        digests = {path: digest for path, digest in source.digests.items() if path.rpartition("/")[2] in text}
        values = {
            "quote": as_written(quote, source),
            "digests": digests,
            "exchange": source.exchange if source.agent else None,
            **more,
        }
        earlier = [one for fact in self.known for one in learning.quoted_by(self.db, fact)]
        others = [
            *borrowed_from(f"{text} {quote}", [source], around),
            *borrowed_from(" ".join([text, *entities]), around, [*self.batch, *earlier]),
        ]
        draft, sources = drafts.drafted(turn, self.learner.store.clock()), [one.number for one in (source, *others)]
        new = self.learner.intake.derive(source.bank, source.document, draft, sources, values)
        if new and source.fingerprint in transcripts.holdings(self.db, source.document):
            transcripts.hold(self.db, source.document, [new.fingerprint], injected=False)
        return new


def _occurred(fact: prompts.Fact) -> dict[str, datetime]:
    with suppress(ValueError):
        if (day := date.fromisoformat(fact.happened_on)).year in YEARS:
            start = datetime.combine(day, time()).astimezone()
            return {"occurred_start": start, "occurred_end": start + timedelta(days=1)}
    return {}
