"""The schema. A change here needs a migration; a test compares the two.

Partial indexes are partial on PostgreSQL too. Only the migrations say so, as naming that dialect here would load it.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    select,
    text,
    true,
)

from backstory.core.records import Step
from backstory.storage.values import Moment


class StepColumn(TypeDecorator[Step]):
    impl = JSON(none_as_null=True)
    cache_ok = True

    def process_bind_param(self, value: Step | None, dialect: Dialect) -> dict[str, Any] | None:
        return None if value is None else step_as_json(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Step | None:
        return step_from_json(value)


def step_as_json(step: Step) -> dict[str, Any]:
    return {name: value for name in Step.__slots__ if (value := getattr(step, name))}


def step_from_json(values: Any) -> Step | None:
    return None if values is None else Step(**values | {"items": tuple(values.get("items", ()))})


def _index_of_the_few(column: str, key: str | None = None) -> Index:
    """Returns an index of only the memories that have a value in this column."""
    return _index_where(column, f"{column} IS NOT NULL", key or column)


def _index_where(name: str, condition: str, *columns: str) -> Index:
    return Index(f"ix_memories_{name}", *columns, sqlite_where=text(condition))


def _pointing(name: str, target: str, **more: Any) -> Column[int]:
    """Returns a column whose row is deleted with the row that it points to."""
    return Column(name, ForeignKey(target, ondelete="CASCADE"), nullable=False, **more)


def _in_a_bank() -> Column[int]:
    return _pointing("bank_id", "banks.id", index=True)


metadata = MetaData()

banks = Table(
    "banks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # Names the index folder. Erasing text changes it, so an index that holds the text is never opened again.
    Column("index_name", Text, nullable=False),
    # Memories that were replaced since, which that index may still list.
    Column("dropped", Integer, nullable=False, server_default="0"),
    Column("created_at", Moment, nullable=False),
    Column("profile", JSON, nullable=False, server_default="{}"),
    sqlite_autoincrement=True,
)

renames = Table(
    "renames",
    metadata,
    Column("old", Text, primary_key=True),
    Column("new", Text, nullable=False),
)

documents = Table(
    "documents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("bank_id", ForeignKey("banks.id", ondelete="CASCADE"), nullable=False),
    Column("name", Text, nullable=False),
    Column("agent", Text),
    Column("stamp", Text),  # The stamp of the file that it was read from.
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("ended_at", Moment, nullable=False),  # When its last memory was said.
    # Both are dropped when one of its memories is erased or edited.
    Column("original", Text),
    Column("summary", Text),
    Column("from_team", Boolean, nullable=False, server_default=false(), index=True),  # Someone else wrote it.
    UniqueConstraint("bank_id", "name"),
    Index("ix_documents_bank_id_ended_at", "bank_id", "ended_at"),
)

memories = Table(
    "memories",
    metadata,
    # Numbers only ever grow, so an index catches up from the last one that it has.
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("bank_id", ForeignKey("banks.id", ondelete="CASCADE"), nullable=False),
    Column("document_id", ForeignKey("documents.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("turn_key", Text, index=True),
    Column("part", Integer, nullable=False),  # Its place among the passages of one turn.
    Column("type", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("speaker", Text, nullable=False),
    Column("said_at", Moment, nullable=False),
    Column("occurred_start", Moment),  # When the text says that it happened.
    Column("occurred_end", Moment),
    Column("edited_at", Moment),
    Column("fingerprint", BigInteger, nullable=False),
    Column("branch", Text),
    Column("files", JSON, nullable=False),
    Column("tags", JSON, nullable=False),
    Column("entities", JSON, nullable=False),
    Column("metadata", JSON, nullable=False),
    Column("context", Text),
    Column("author", Text),
    Column("commit", Text),  # What was checked out when it was said.
    Column("digests", JSON, nullable=False, server_default="{}"),  # Of the files it names, when it was said.
    Column("orphaned", Boolean, nullable=False, server_default=false()),  # All of those files are gone.
    Column("pinned", Boolean, nullable=False, server_default=false()),
    Column("unhelpful", Integer, nullable=False, server_default="0"),
    Column("learned_at", Moment, nullable=False),
    Column("true_until", Moment),  # It was retracted or superseded, and recall leaves it out.
    Column("reason", Text),
    Column("revised_by", ForeignKey("memories.number", ondelete="SET NULL")),
    Column("covered_by", ForeignKey("memories.number", ondelete="SET NULL")),  # Only the first release set it.
    Column("learning", Text),  # "due": the model is to read it. "held": only if the user agrees.
    Column("lesson", Text),
    Column("quote", Text),
    Column("text", Text, nullable=False),
    Column("exchange", BigInteger),  # When its exchange began. Unlike an id, this holds in every database.
    Column("gap", Text, nullable=False, server_default="\n"),
    Column("form", Text),
    Column("step", StepColumn),
    Column("follows", Text),  # For a request, names the turn before it, which shows a rewind.
    Column("interrupted", Boolean, nullable=False, server_default=false()),
    Column("undone", Boolean, nullable=False, server_default=false()),
    Column("typed", Text),  # Where in it the user's own words are, if they pasted the rest.
    Index("ix_memories_document_id_exchange", "document_id", "exchange"),
    Index("ix_memories_bank_id_said_at", "bank_id", "said_at"),
    Index("ix_memories_bank_id_number", "bank_id", "number"),
    Index("ix_memories_bank_id_type", "bank_id", "type"),
    Index("ix_memories_fingerprint", "fingerprint"),
    *(_index_of_the_few(column) for column in ("revised_by", "covered_by", "learning", "edited_at", "true_until")),
    _index_of_the_few("lesson", "bank_id"),
    _index_where("failures", "kind = 'failure'", "bank_id", "number"),
    _index_where("by_the_user", "speaker = 'user'", "bank_id", "said_at", "document_id"),
    _index_where("alone", "kind IN ('commit', 'note')", "bank_id", "said_at"),
    sqlite_autoincrement=True,
)

NOT_FROM_TEAM = memories.c.document_id.not_in(
    select(documents.c.id).where(documents.c.from_team == true()).correlate(None)
)

# The next tables are worked out from the memories, except for what a host says of a conversation, and the line marks.
conversations = Table(
    "conversations",
    metadata,
    _pointing("id", "documents.id", primary_key=True),
    Column("title", Text),  # `Details` describes these.
    Column("is_named_by_the_user", Boolean, nullable=False, server_default=false()),
    Column("pull_request", Text),
    Column("parent", Text, index=True),
    Column("forked_after", Text),
    Column("planned_at", Moment),
)

exchanges = Table(
    "exchanges",
    metadata,
    Column("id", Integer, primary_key=True),
    _pointing("conversation_id", "conversations.id"),
    Column("began", BigInteger, nullable=False),  # Its passages have this as their `exchange`.
    Column("first", Integer, nullable=False),  # This and the next three are numbers of memories.
    Column("reply", Integer),
    Column("digest", Integer),
    Column("outline", JSON, nullable=False),
    Column("outcome", Text, nullable=False),  # `Exchange` describes the rest.
    Column("question", Text, nullable=False),
    *(
        Column(name, Boolean, nullable=False)
        for name in ("has_request", "is_routine", "is_routine_later", "is_unhelpful")
    ),
    UniqueConstraint("conversation_id", "began"),
    sqlite_autoincrement=True,
)

# A step's command and error stay in its passage's row, which must be whole by itself for salvage and for sharing.
steps = Table(
    "steps",
    metadata,
    _pointing("number", "memories.number", primary_key=True),
    _pointing("exchange_id", "exchanges.id", index=True),
    Column("kind", Text, nullable=False),
    *(Column(name, Text, index=True) for name in ("file", "commit", "subject")),
)

_UNDOING = text("undoes IS NOT NULL")
line_marks = Table(
    "line_marks",
    metadata,
    _pointing("number", "memories.number", index=True),
    Column("mark", BigInteger, nullable=False),
    Column("at", Moment, nullable=False),
    Column("is_added", Boolean, nullable=False),
    Column("undoes", ForeignKey("memories.number", ondelete="SET NULL")),  # The edit that had added a removed line.
    Index("ix_line_marks_mark_at", "mark", "at"),
    Index("ix_line_marks_undoes", "undoes", sqlite_where=_UNDOING),
)

# Joins a conversation's first exchange to the one that it was forked from, or whose plan it implements.
exchange_links = Table(
    "exchange_links",
    metadata,
    _pointing("earlier", "exchanges.id", index=True),
    _pointing("later", "exchanges.id", index=True),
    Column("kind", Text, nullable=False),
)

# Triggers add a row for each change to a passage. It is empty again before the transaction commits.
stale_exchanges = Table(
    "stale_exchanges",
    metadata,
    Column("document_id", Integer, nullable=False),
    Column("began", BigInteger, nullable=False),
)

vectors = Table(
    "vectors",
    metadata,
    Column("number", ForeignKey("memories.number", ondelete="CASCADE"), primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)

# These are kept apart from the vectors, which are all read when a bank is opened.
words = Table(
    "words",
    metadata,
    Column("number", ForeignKey("vectors.number", ondelete="CASCADE"), primary_key=True),
    Column("terms", LargeBinary, nullable=False),
    Column("entities", LargeBinary, nullable=False),
    Column("signs", LargeBinary, nullable=False),
)

# What must stay out. The module `tombstones` describes the keys.
tombstones = Table("tombstones", metadata, Column("turn_key", Text, primary_key=True))

state = Table(
    "state",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

places = Table(
    "places",
    metadata,
    Column("path", Text, primary_key=True),
    Column("bank", Text, nullable=False),
    Column("remote", Text),
    Column("stamp", Text),
    Column("root_commit", Text),
)

transcripts = Table(
    "transcripts",
    metadata,
    Column("path", Text, primary_key=True),
    Column("host", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("folder", Text, nullable=False),
    Column("top", Text, nullable=False),
    Column("checkout", Text, nullable=False),
    Column("bank", Text, nullable=False),
    Column("head", Text),
    Column("muted_until", Moment),
    Column("followed", Boolean, nullable=False),
    Column("tool_calls", Boolean, nullable=False),
    Column("active_at", Moment, nullable=False),
)

# There is a cursor for each transcript, and one for each of its subagents' files.
cursors = Table(
    "cursors",
    metadata,
    Column("path", Text, primary_key=True),
    Column("read_to", BigInteger, nullable=False),
    Column("resume_at", BigInteger, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    Column("modified", BigInteger, nullable=False),
    Column("bad_lines", Integer, nullable=False),
    Column("has_turns", Boolean, nullable=False, server_default=true()),
    Column("problem", Text, nullable=False, server_default=""),
)

held = Table(
    "held",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("fingerprint", BigInteger, primary_key=True),
    Column("injected", Boolean, nullable=False),
    sqlite_with_rowid=False,
)

rules = Table(
    "rules",
    metadata,
    Column("id", Text, primary_key=True),
    _in_a_bank(),
    Column("text", Text, nullable=False),
    Column("command", Text),
    Column("path", Text),
    Column("deny", Boolean, nullable=False),
    Column("confirmed", Boolean, nullable=False),
    Column("author", Text),
    Column("created_at", Moment, nullable=False),
    Column("source", ForeignKey("memories.number", ondelete="CASCADE"), index=True),  # A lesson's memory.
    Column("edited_at", Moment),
)

# What hooks gave, or why they gave nothing.
injections = Table(
    "injections",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("bank", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("at", Moment, nullable=False),
    Column("occasion", Text, nullable=False),
    Column("prompt", BigInteger),  # The fingerprint of its first passage.
    Column("why", Text, nullable=False),
    Column("memory_ids", JSON, nullable=False),
    Column("tokens", Integer, nullable=False),
    Column("milliseconds", Integer, nullable=False),
    Column("rule_ids", JSON, nullable=False, server_default="[]"),
    # These may quote any memory. `quoting_log` empties them when that is erased.
    Column("text", Text),
    Column("call", Text),
)

tallies = Table(
    "tallies",
    metadata,
    Column("day", Text, primary_key=True),
    Column("bank", Text, primary_key=True),
    Column("what", Text, primary_key=True),
    Column("times", Integer, nullable=False),
    Column("tokens", BigInteger, nullable=False),
)

# What a fact or an observation was drawn from.
evidence = Table(
    "evidence",
    metadata,
    Column("derived", ForeignKey("memories.number", ondelete="CASCADE"), primary_key=True),
    Column("source", ForeignKey("memories.number", ondelete="CASCADE"), primary_key=True, index=True),
)

changes = Table(
    "changes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("number", ForeignKey("memories.number", ondelete="CASCADE"), nullable=False, index=True),
    Column("at", Moment, nullable=False),
    Column("what", Text, nullable=False),
)

# What an agent left in a file, until the file is committed. Kept only while a model is set.
drafts = Table(
    "drafts",
    metadata,
    Column("path", Text, primary_key=True),
    Column("number", ForeignKey("memories.number", ondelete="CASCADE"), nullable=False, index=True),
    Column("text", Text, nullable=False),
)

directives = Table(
    "directives",
    metadata,
    Column("id", Text, primary_key=True),
    _in_a_bank(),
    Column("name", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("active", Boolean, nullable=False),
    Column("tags", JSON, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
)

pages = Table(
    "pages",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False),
    _in_a_bank(),
    Column("kind", Text, nullable=False),
    Column("parent", Text),
    Column("name", Text, nullable=False),
    Column("question", Text, nullable=False),
    Column("answer", Text, nullable=False),
    Column("basis", Text),  # A hash of the question and the evidence that the answer was written from.
    Column("tags", JSON, nullable=False),
    Column("max_tokens", Integer, nullable=False),
    Column("options", JSON, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("refreshed_at", Moment),
    UniqueConstraint("bank_id", "id"),
)

page_evidence = Table(
    "page_evidence",
    metadata,
    Column("page", ForeignKey("pages.number", ondelete="CASCADE"), primary_key=True),
    Column("source", ForeignKey("memories.number", ondelete="CASCADE"), primary_key=True, index=True),
)

# A job names its work and holds no text of it.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    _in_a_bank(),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("items", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("error", Text),
    Column("due_at", Moment, nullable=False),  # While it is being worked on: when the lease ends.
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Index("ix_jobs_status_due_at", "status", "due_at"),
)

usage = Table(
    "usage",
    metadata,
    Column("day", Text, primary_key=True),
    Column("bank", Text, primary_key=True),
    Column("purpose", Text, primary_key=True),
    Column("calls", Integer, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("banks", JSON, nullable=False),  # Patterns. None listed: all.
    Column("writes", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
)

# The banks that are shared through a server. `Link` describes the columns.
links = Table(
    "links",
    metadata,
    Column("bank", Text, primary_key=True),  # * stands for every project that has no row.
    Column("server", Text),  # A name in the settings. None: this one is not shared.
    Column("remote_bank", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("distilled", Boolean, nullable=False),
    Column("with_private", Boolean, nullable=False),
    Column("since", Moment, nullable=False),
    Column("sent_to", Integer, nullable=False),
    Column("pushing_to", Integer, nullable=False),
    Column("seen", JSON, nullable=False, server_default="[]"),
)

# What a server was sent, so that forgetting, editing and retracting reach it, after an outage too.
copies = Table(
    "copies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("server", Text, nullable=False),
    Column("remote_bank", Text, nullable=False),
    Column("key", Text, nullable=False, index=True),  # The lasting key of the memory that it was made for.
    Column("document", Text, nullable=False),
    Column("source", ForeignKey("memories.number", ondelete="SET NULL"), index=True),  # A memory that it holds.
    Column("edited_at", Moment),  # This and the next are the source's, at the time of sending.
    Column("true_until", Moment, index=True),
    Column("remote_id", Text, index=True),
    Column("is_distilled", Boolean, nullable=False, server_default=false()),  # It is not the memory's own text.
    Column("origin", Text, nullable=False, server_default="", index=True),  # The lasting key of the source.
    Column("state", Text, nullable=False, server_default="sent", index=True),
)

_IS_WITHDRAWN = text("author IS NOT NULL")
# A trigger adds a row whenever a memory is changed or deleted.
feed = Table(
    "feed",
    metadata,
    Column("place", Integer, primary_key=True),
    Column("bank_id", ForeignKey("banks.id", ondelete="CASCADE"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("id", Text, nullable=False),
    Column("born", BigInteger, nullable=False),  # When the memory was stored. With an author: edited, or 0 if erased.
    Column("mark", BigInteger, nullable=False),  # Random. It tells this row from one at its place before a restore.
    Column("author", Text),  # Set if this person erased or edited something that the bank does not hold.
    Index("ix_feed_withdrawn", "bank_id", "id", sqlite_where=_IS_WITHDRAWN),
    *(Index(f"ix_feed_{column}", "bank_id", column) for column in ("place", "number")),
    sqlite_autoincrement=True,
)
