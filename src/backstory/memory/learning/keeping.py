"""Stores what holds up of a model's reply: facts, standings, digests and preferences."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from sqlalchemy import Connection

from backstory.core import standings
from backstory.core.errors import BackstoryError
from backstory.core.exchanges import Digest
from backstory.core.records import GUESSED, USER, YEARS, Memory, Turn
from backstory.memory import drafts
from backstory.memory.habits import quoting
from backstory.memory.learning import prompts
from backstory.memory.learning.context import Suggested
from backstory.memory.learning.grounding import as_written, borrowed_from, in_full, is_grounded, source_of
from backstory.memory.learning.learner import Learner
from backstory.memory.learning.record import Record
from backstory.storage import learning, memories, news, transcripts
from backstory.text import cues
from backstory.text.clean import clean, shortened
from backstory.text.lessons import is_one_off
from backstory.text.orders import is_the_users_own
from backstory.text.passages import PASSAGE_CHARACTERS
from backstory.text.terms import telling_terms

LONGEST_STATEMENT, LONGEST_BEARING = 400, 170
# A model that misquotes more often than this cannot be trusted to judge.
RELIABLE = 0.7
_TOOL_OUTPUT = ("command", "failure")
# To do these unasked cannot be taken back, so only the user may make that a rule.
_HANDS_WORK_IN = re.compile(r"(?i)(?:^|[,.;]|\b(?:and|then|always)\b) *(?:commit|push|merge|deploy|publish|release)\b")
_IN_FORCE = "Your model took some things that you asked for as standing wishes. `backstory rule list` shows them."


@dataclass(frozen=True, slots=True)
class Keeper:
    learner: Learner
    db: Connection
    batch: Sequence[Memory]
    known: Sequence[Memory]  # The earlier facts that the model was shown.

    def is_reliable(self, reply: prompts.Digests) -> bool:
        claims = [(one.text, one.quote) for one in reply.facts] + [(one.outcome, one.quote) for one in reply.exchanges]
        # What is said again counts once, since a weak model repeats itself.
        sound = {
            (text, quote)
            for text, quote in claims
            if source_of(quote, self.batch) and is_grounded(text, (one.text for one in self.batch))
        }
        return bool(claims) and len(sound) >= RELIABLE * len(claims)

    def facts(self, facts: Sequence[prompts.Fact]) -> list[int]:
        stored: dict[int, Memory] = {}
        for place, fact in enumerate(facts):
            source, text = source_of(fact.quote, self.batch), clean(fact.text)
            if source is None or any(one.text == text for one in stored.values()):
                continue
            causes = [stored[cause] for cause in fact.caused_by if cause in stored]
            # Naming its causes' entities links it to them in the graph.
            entities = (*fact.entities[:10], *(name for cause in causes for name in cause.entities[:3]))
            caused_by = {"caused_by": " ".join(cause.id for cause in causes)} if causes else {}
            more = {"type": fact.type, "learning": "due", "quote": as_written(fact.quote, source), **_occurred(fact)}
            if new := self._derive(text, [source], more, entities, caused_by):
                stored[place] = new
                self._supersede(new, source, [old for old in self._named(fact) if old.said_at <= source.said_at])
        return [fact.number for fact in stored.values()]

    def standings(self, matters: Sequence[prompts.Matter]) -> list[int]:
        stored = []
        for matter in {one.text: one for one in matters}.values():
            if (source := source_of(matter.quote, self.batch)) is None:
                continue
            quotes = {in_full(matter.quote, source): source}
            if (other := source_of(matter.reason, self.batch)) and other.kind not in _TOOL_OUTPUT:
                quotes.setdefault(in_full(matter.reason, other), other)
            statement, bears_on = (" ".join(clean(one).split()) for one in (matter.text, matter.bears_on))
            more: dict[str, Any] = {"type": source.type, "quote": "\n".join(quotes)}
            if matter.kind == "other" or source.kind in _TOOL_OUTPUT:
                text, more = standings.unlabelled(statement), more | {"learning": "due"}
            elif len(statement) <= LONGEST_STATEMENT and is_grounded(statement, (one.text for one in self.batch)):
                text = standings.as_text(
                    matter.kind, standings.unlabelled(statement), shortened(bears_on, LONGEST_BEARING)
                )
            else:
                continue
            speakers = {standings.QUOTED: "\n".join(one.origin for one in quotes.values())}
            if new := self._derive(text, list(quotes.values()), more, metadata=speakers):
                stored.append(new.number)
                self._supersede(new, source, self._named(matter))
        return stored

    def _named(self, finding: prompts.Finding) -> list[Memory]:
        return [one for one in self.known if one.short_id in finding.supersedes]

    def _supersede(self, new: Memory, source: Memory, rivals: Sequence[Memory]) -> None:
        """The later of two holds, whichever was read first. A web page or a log must not overrule what people said."""
        for rival in rivals if source.kind not in _TOOL_OUTPUT else ():
            shared = _subject(rival) & _subject(new)
            if len(shared) > 1 or (cues.marks_a_turn(source.text) and (shared or not rival.exchange)):
                old, later = (rival, new) if rival.said_at <= new.said_at else (new, rival)
                learning.supersede(self.db, old, later.number, later.id, later.said_at, new.learned_at)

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
                more = {"form": "digest", "type": "experience", "quote": as_written(found.quote, source)}
                stored += [new.number] if (new := self._derive(digest.text, [source], more)) else []
        return stored

    def preferences(self, quotes: Sequence[str]) -> None:
        typed = [one for one in self.batch if one.speaker == USER and one.kind == "message"]
        for quote in quotes:
            if (source := source_of(quote, typed)) and not is_one_off(quote):
                now = memories.numbered(self.db, [source.number])[source.number]
                with suppress(BackstoryError):
                    if (not now.lesson or GUESSED in now.metadata) and quoting.teach(self.db, now, quote):
                        memories.update(self.db, [now.number], metadata=now.metadata | {GUESSED: "yes"})

    def wishes(self, chosen: Sequence[Suggested]) -> None:
        """Puts suggestions in force, in the user's own words."""
        for wish in chosen:
            now = memories.numbered(self.db, [wish.source])[wish.source]
            is_theirs = now.speaker == USER and not now.from_team and is_the_users_own(wish.sentence, now.text)
            if is_theirs and not (is_one_off(wish.sentence) or _HANDS_WORK_IN.search(wish.sentence)):
                with suppress(BackstoryError):
                    quoting.judge(self.db, now, quoting.teach(self.db, now, wish.sentence, is_suggested=True))
                    news.add(self.db, [_IN_FORCE])
                    self.learner.store.database.after_commit(self.learner.rulebook.learned.outdate)

    def _derive(
        self,
        text: str,
        quoted: Sequence[Memory],
        more: Mapping[str, Any],
        entities: tuple[str, ...] = (),
        metadata: Mapping[str, str] = {},
    ) -> Memory | None:
        source, around = quoted[0], [one for one in self.batch if one.exchange == quoted[0].exchange]
        claimed = standings.without_search_words(text)
        if len(text) > PASSAGE_CHARACTERS or not is_grounded(claimed, (one.text for one in self.batch)):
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
        values = {"digests": digests, "exchange": source.exchange if source.agent else None, **more}
        earlier = [one for fact in self.known for one in learning.sources_of(self.db, fact.number)]
        others = [
            *borrowed_from(f"{text} {more['quote']}", quoted, around),
            *borrowed_from(" ".join([text, *entities]), around, [*self.batch, *earlier]),
        ]
        draft, sources = drafts.drafted(turn, self.learner.store.clock()), [one.number for one in (*quoted, *others)]
        new = self.learner.intake.derive(source.bank, source.document, draft, sources, values)
        if new and source.fingerprint in transcripts.holdings(self.db, source.document):
            transcripts.hold(self.db, source.document, [new.fingerprint], injected=False)
        return new


def _subject(fact: Memory) -> set[str]:
    return set(telling_terms(standings.unlabelled(standings.without_search_words(fact.text))))


def _occurred(fact: prompts.Fact) -> dict[str, datetime]:
    with suppress(ValueError):
        if (day := date.fromisoformat(fact.happened_on)).year in YEARS:
            start = datetime.combine(day, time()).astimezone()
            return {"occurred_start": start, "occurred_end": start + timedelta(days=1)}
    return {}
