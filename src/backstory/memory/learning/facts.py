"""Has a model read a document's new passages, in one call."""

from collections.abc import Sequence

from backstory.core.errors import BackstoryError
from backstory.core.guidance import Job, Profile
from backstory.core.records import Memory
from backstory.memory.learning import context, handbook, prompts, record
from backstory.memory.learning.context import Context
from backstory.memory.learning.grounding import is_grounded
from backstory.memory.learning.keeping import Keeper
from backstory.memory.learning.learner import Learner
from backstory.memory.learning.record import Record
from backstory.memory.meter import Meter
from backstory.models.llm.calls import ModelError
from backstory.storage import documents, learning, memories
from backstory.text import cues
from backstory.text.clean import clean, shortened
from backstory.text.passages import count_tokens

MOST_READ, MOST_FACTS = 5000, 60
REPLY_TOKENS, TOKENS_AN_EXCHANGE, OF_FACTS_ALONE = 1200, 300, 4000
_SAMPLE = '#1 2026-01-05\nuser: "Keep sessions in Redis, since the pods restart."\nassistant: "They are in Redis now."'


def extract(learner: Learner, bank_id: int, job: Job) -> bool:
    """Learns from one batch of a document's passages, in one call. Returns whether there may be more."""
    profile = learner.profiles.get(job.bank)
    with learner.store.database.reading() as db:
        due = learning.due_passages(db, bank_id, job.subject, MOST_READ)
    shown = _record(learner.meter, profile, due, job.attempts)
    held = [one for one in shown.passages if not one.true_until]
    reply: prompts.Facts | prompts.Digests = prompts.Facts(facts=[])
    beside = Context()
    if profile.extract and any(not cues.is_small_talk(one.text) for one in held):
        beside = context.of_record(learner, job.bank, shown)
        text = "\n".join([*beside.lines, shown.text])
        reply = _ask(learner.meter, profile, job.bank, "facts", text, len(shown.exchanges))
    with learner.store.database.writing() as db:
        if not (learning.unchanged(db, shown.passages, due=True) and learning.unchanged(db, beside.known)):
            return True
        had_standings = learning.has_standings(db, memories.in_banks([bank_id]))
        stored = _kept(Keeper(learner, db, held, beside.known), reply, shown, beside)
        if stored and learning.has_standings(db, memories.in_banks([bank_id], job.subject)):
            handbook.keep_current(learner, db, job.bank, bank_id, is_new=not had_standings)
        memories.update(db, [one.number for one in shown.passages], learning=None)
        is_whole = not learning.due_passages(db, bank_id, job.subject, 1)
        if stored and is_whole and is_grounded(reply.summary, [shown.text]):
            documents.update(db, bank_id, job.subject, summary=shortened(clean(reply.summary), 400))
        if stored and profile.consolidate:
            learner.store.expect_job(db, bank_id, "consolidate")
    learner.intake.publish(bank_id, stored)
    return not is_whole


def _kept(keeper: Keeper, reply: prompts.Facts | prompts.Digests, shown: Record, beside: Context) -> list[int]:
    if isinstance(reply, prompts.Facts):
        return keeper.facts(reply.facts[:MOST_FACTS])
    if not keeper.is_reliable(reply):
        return []
    stored = [*keeper.standings(reply.facts[:MOST_FACTS]), *keeper.digests(reply.exchanges, shown)]
    keeper.wishes(beside.wishes(reply.wishes))
    keeper.preferences(reply.preferences)
    return stored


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
    room = int(
        (min(meter.room(), meter.settings.daily_tokens // 2) - fixed - context.FEWEST_TOKENS)
        / (1 + context.KNOWN_SHARE)
    )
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
