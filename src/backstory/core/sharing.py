"""What passes between a server and the machines that share a bank through it."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from backstory.core.records import YEARS, Form, Memory, MemoryType, Step, is_lasting

# A key of any other form could pose as a record of what stays out.
TURN_KEY = r"^[0-9a-f-]{32,36}$"
MOST_SENT = 5000
SERVER = "server:"  # Begins the parts of a lineage that name the server.
# Begins a rule's id on a server, which names its document there. A rule may have the same id as its memory.
RULE = "rule:"
DISTILLED = "distilled"  # In the metadata of a copy that is not its memory's own text.
FEED_BOOKMARK = "feed:{0.server}:{0.remote_bank}"
# `new` and `due` (changed, or missing there) are to be sent, and `resending` is a due one on its way.
# `lost`: the server lacks it, and only a push sends it. Its erasure still goes there, for the teammates who hold it.
# `left`: its memory went with the whole bank here, and it stays there.
CopyState = Literal["new", "due", "resending", "sent", "lost", "erasing", "erased", "left"]
ALIVE: tuple[CopyState, ...] = ("new", "due", "resending", "sent", "lost")


def _in_range(at: datetime) -> datetime:
    if at.year not in YEARS:
        raise ValueError(f"the year must be from {YEARS[0]} to {YEARS[-1]}")
    return at


_UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
Id = Annotated[str, Field(pattern=f"^{_UUID}$")]
AnyId = Annotated[str, Field(pattern=f"^({RULE})?{_UUID}$")]  # Of a memory or a rule.
Time = Annotated[AwareDatetime, AfterValidator(_in_range)]
_Large = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Passage(BaseModel):
    """A memory, without what is one machine's own."""

    id: Id
    document: str = Field(min_length=1, max_length=500)
    text: str = Field(min_length=1, max_length=100_000)
    type: MemoryType = "world"
    kind: Literal["message", "note", "commit", "section", "command", "edit", "failure", "todo"] = "message"
    speaker: str
    said_at: Time
    author: str | None = None
    agent: str | None = None
    turn_key: str | None = Field(None, pattern=TURN_KEY)
    part: int = Field(0, ge=0, le=10**6)
    gap: str = "\n"
    exchange: _Large | None = None
    form: Form | None = None
    step: Step | None = None
    occurred_start: AwareDatetime | None = None
    occurred_end: AwareDatetime | None = None
    branch: str | None = None
    commit: str | None = None
    context: str | None = None
    files: tuple[str, ...] = ()
    digests: dict[str, _Large] = {}
    tags: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()
    metadata: dict[str, str] = {}
    lesson: str | None = None
    typed: str | None = None
    edited_at: Time | None = None
    true_until: AwareDatetime | None = None
    reason: str | None = None
    interrupted: bool = False
    undone: bool = False
    vector: tuple[str, str, str, str] | None = None  # In base64, as the named model encodes it.

    @classmethod
    def of(cls, memory: Memory) -> Self:
        values: dict[str, Any] = {name: getattr(memory, name, None) for name in cls.model_fields}
        turn_key = memory.turn_key if is_lasting(memory.turn_key) else None
        return cls.model_construct(None, **values | {"turn_key": turn_key})


class Outdated(BaseModel):
    """A memory or rule was edited, and the server lacks the new wording. Nobody may keep an earlier one."""

    id: AnyId
    edited_at: Time
    author: str  # It counts only for what this person wrote.


class Sending(BaseModel):
    author: str = Field(max_length=200)  # Unless the token has a name.
    memories: list[Passage] = Field([], max_length=MOST_SENT)  # New, or changed.
    forgotten: list[AnyId] = Field([], max_length=MOST_SENT)
    edited: dict[AnyId, Time] = Field({}, max_length=MOST_SENT)  # When each was last edited, without its text.
    seen: list[str] = Field([], max_length=MOST_SENT)  # If given, it is refused by a bank of another lineage.


class Accepted(BaseModel):
    position: str  # It has all that was sent, if the position that the sender had acknowledged still holds.
    kept: int = 0  # How many of the forgotten were written under another name, and stay.


class Erasures(BaseModel):
    forgotten: list[Id] = []
    # These were not on the server when they were erased. Each counts only for a memory or rule by the person named.
    withdrawn: dict[AnyId, str] = {}


class Changes(Erasures):
    """One page of a feed."""

    position: str  # The client asks for the next page with this.
    lineage: list[str]  # Names the server, and each time that the bank was emptied.
    has_more: bool = False
    starts_over: bool = False  # The position that was given is not of this database's past.
    total: int = 0  # Of the bank, when the feed begins.
    is_listing: bool = False  # The memories were there when the feed began, and are no news.
    memories: list[Passage] = []
    outdated: list[Outdated] = []
    you: str = ""  # The token's name.
    may_write: bool = True


class Missing(Erasures):
    """The ids that a bank lacks, and which of them were erased."""

    ids: list[AnyId] = []


class Copy(NamedTuple):
    """What a server was sent for one memory or rule."""

    key: str  # The lasting key of that memory.
    remote_id: str
    document: str  # Only a Hindsight server needs it.
    is_distilled: bool
    state: CopyState


def estrangement(seen: Collection[str], lineage: Collection[str]) -> Literal["another server", "emptied"] | None:
    """Says why a bank is not the one that a member has seen, if so. An older backup of it counts as the same."""
    if not any(one.startswith(SERVER) and one in seen for one in lineage):
        return "another server"
    return None if all(one.startswith(SERVER) or one in seen for one in lineage) else "emptied"
