"""The MCP tools. Their descriptions are read by a model in every conversation, so they are short."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, cast

from pydantic import TypeAdapter, ValidationError, validate_call

from backstory.core.errors import BackstoryError, Forbidden
from backstory.core.records import ASSISTANT, Budget, Filter, MemoryType, Situation, Turn
from backstory.core.tags import TagsMatch
from backstory.daemon.relay import Json, result_of
from backstory.render import markdown
from backstory.service.operations import Service
from backstory.text import periods
from backstory.text.cues import speaks_of_a_preference
from backstory.text.dates import zone_named
from backstory.text.entries import entry
from backstory.text.page_layout import path_of
from backstory.text.tag_filters import TagFilter
from backstory.text.times import parsed_time
from backstory.text.typed import quotations

if TYPE_CHECKING:
    from backstory.service.local import LocalService

MOST_TOKENS = 16_000
_READING = ("recall", "reflect", "open_memory", "timeline", "why", "pages", "status")
_HINTS = {name: {"readOnlyHint": True} for name in _READING}
# Codex asks before a tool that writes, unless it is said both to destroy nothing and to reach no outside system.
_HINTS |= {"retain": {"destructiveHint": False, "openWorldHint": False}, "correct": {"destructiveHint": True}}
# Claude Code hides any other tool behind a search. What is injected names these two.
_ALWAYS_LOADED = ("recall", "open_memory")
# Clients that were written for Hindsight send these, and they are ignored.
_OF_HINDSIGHT = {
    "retain": ("strategy", "update_mode"),
    "recall": (
        *("prefer_observations", "min_scores", "temporal_window"),
        *("include_chunks", "include_entities", "include_source_facts"),
        *("max_chunk_tokens", "max_entity_tokens", "max_source_facts_tokens"),
    ),
    "reflect": ("apply_all_directives", "include_based_on", "include_trace"),
}
# Gemini CLI adds this to every tool's schema, and passes it on.
_OF_THE_CLIENT = ("wait_for_previous",)
MOST_SUGGESTIONS = 30


@dataclass(frozen=True, slots=True)
class Reach:
    banks: Sequence[str]  # The first is written to.
    refusal: str | None = None  # The reason, if writing is not allowed.
    author: str | None = None
    note_opened: Callable[[str], None] = lambda _bank: None
    folder: str = ""  # The agent's. Empty: there is no checkout to look at.
    projects: Sequence[str] = ()  # If not only the first, those that are the project's own.
    zone: str | None = None  # The agent's, where that is not this machine's.
    budget: Budget | None = None  # From the agent's environment.

    @property
    def own(self) -> Sequence[str]:
        return self.projects or self.banks[:1]

    def for_writing(self) -> str:
        if self.refusal:
            raise Forbidden(self.refusal)
        return self.banks[0]


def _lean(schema: Any) -> Any:
    """Returns the schema without titles, and with "X or null" reduced to X."""
    if not isinstance(schema, dict):
        return schema
    inner = schema["anyOf"][0] if "anyOf" in schema else {}
    return {
        key: _lean(value)
        for key, value in (schema | inner).items()
        if key not in ("title", "anyOf") and value is not None and (key, value) != ("additionalProperties", False)
    }


def described() -> list[Json]:
    tools = Tools(cast(Service, None), lambda _: Reach([]))
    return [
        {"name": name, "description": inspect.getdoc(tool := getattr(tools, name)), "annotations": hints}
        | {"inputSchema": _lean(TypeAdapter(tool).json_schema())}
        | ({"_meta": {"anthropic/alwaysLoad": True}} if name in _ALWAYS_LOADED else {})
        for name, hints in _HINTS.items()
    ]


def call(tools: "Tools", name: str, arguments: Mapping[str, Any]) -> Json:
    if name not in _HINTS:
        return result_of(f"There is no tool {name!r}. The tools are {', '.join(_HINTS)}.", is_error=True)
    try:
        return result_of(_checked(name)(tools, **_understood(name, arguments)))
    except ValidationError as error:
        first = error.errors()[0]
        return result_of(f"`{first['loc'][0]}`: {first['msg']}.", is_error=True)
    except BackstoryError as error:
        return result_of(str(error), is_error=True)


def _understood(name: str, arguments: Mapping[str, Any]) -> Json:
    """Returns the arguments to call a tool with. A misspelt one is refused, since the call would do something else."""
    known = dict(list(inspect.signature(getattr(Tools, name)).parameters.items())[1:])
    if unknown := [key for key in arguments if key not in (*known, *_OF_HINDSIGHT.get(name, ()), *_OF_THE_CLIENT)]:
        raise BackstoryError(f"`{name}` has no argument `{unknown[0][:80]}`. It takes {', '.join(known)}.")
    # Some models fill in every argument, and give an empty one where they mean the default.
    return {
        key: _unpacked(value, known[key])
        for key, value in arguments.items()
        if key in known and (value not in (None, "") or known[key].default is inspect.Parameter.empty)
    }


@functools.cache
def _checked(name: str) -> Callable[..., str]:
    tool: Callable[..., str] = getattr(Tools, name)
    return validate_call(tool)


def _unpacked(value: Any, parameter: inspect.Parameter) -> Any:
    """Parses a list or an object that came as JSON text, which is how some models send them."""
    if isinstance(value, str) and str(parameter.annotation).startswith(("list", "dict")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


class Tools:
    def __init__(self, service: Service, reach: Callable[[str | None], Reach]) -> None:
        """`reach` is given the bank that a call names, if any."""
        self._service, self._reach = service, reach

    @property
    def _local(self) -> "LocalService":
        """Only an agent on this machine has a folder."""
        return cast("LocalService", self._service)

    def recall(
        self,
        query: str,
        max_tokens: int = 1500,
        budget: Budget | None = None,
        types: list[MemoryType] | None = None,
        tags: list[str] | None = None,
        tags_match: TagsMatch = "any",
        tag_groups: list[dict[str, Any]] | None = None,
        query_timestamp: str | None = None,
        bank_id: str | None = None,
    ) -> str:
        """Search memory for threads of work. Understands code names, errors and dates such as "last week"."""
        reach = self._reach(bank_id)
        # Observations are few, and whoever asks only for those still wants what none of them covers.
        kept = () if set(types or ()) == {"observation"} else tuple(dict.fromkeys(types or ()))
        told = self._service.recall_threads(
            list(reach.banks),
            query,
            max_tokens=min(max_tokens, MOST_TOKENS),
            folder=reach.folder,
            where=replace(_filter(tags, tags_match, tag_groups), types=kept),
            budget=budget or reach.budget,
            situation=Situation(now=parsed_time(query_timestamp, zone_named(reach.zone)), zone=reach.zone),
        )
        return told or "Nothing found."

    def reflect(
        self,
        query: str,
        context: str = "",
        budget: Budget = "low",
        max_tokens: int = 2048,
        response_schema: dict[str, Any] | None = None,
        tags: list[str] | None = None,
        tags_match: TagsMatch = "any",
        bank_id: str | None = None,
    ) -> str:
        """Answer a question from memory with citations. With no model set, returns the dated evidence."""
        banks, room = self._reach(bank_id).banks, min(max_tokens, MOST_TOKENS)
        answer = self._service.reflect(
            banks,
            query,
            budget=budget,
            context=context,
            max_tokens=room,
            schema=response_schema,
            where=_filter(tags, tags_match),
        )
        others = ["Also on record:", *map(entry, answer.passed_over)] if answer.passed_over else []
        said = [answer.text, *others] if answer.structured is None else [json.dumps(answer.structured)]
        return "\n".join(filter(None, [answer.problem, *said]))

    def open_memory(self, memory_id: str, page: int = 1, bank_id: str | None = None) -> str:
        """Read whole what an id names: a request with its steps and replies, a conversation, or a note."""
        reach = self._reach(bank_id)
        opened = self._service.open(reach.banks, memory_id)
        reach.note_opened(reach.banks[0])
        if not (memory := opened.memory) or (opened.conversation and not memory.true_until):
            return markdown.page_of(markdown.whole(opened), page)
        found = self._service.provenance(reach.banks, memory.id)
        shown = {one.id: one for one in (*found.around, *found.evidence, memory)}
        ended = [f"It no longer holds: {memory.reason or 'superseded'}."] if memory.true_until else []
        return "\n".join([*map(entry, shown.values()), *ended])

    def timeline(self, when: str = "", limit: int = 30, team: bool = False, bank_id: str | None = None) -> str:
        """Recap conversations by day, with outcomes, commits and open questions. `when`: such as "last week"."""
        reach = self._reach(bank_id)
        since, until = periods.period(when or "all", datetime.now(UTC), zone := zone_named(reach.zone))
        found = self._service.recap(reach.own, since, until, reach.zone, max(1, min(limit, 100)), with_team=team)
        return markdown.recap(found, zone, is_brief=len(markdown.recap(found, zone)) > markdown.PAGE_CHARACTERS)

    def why(self, file: str, line: int | None = None, bank_id: str | None = None) -> str:
        """Show the commits and exchanges behind a file or a line, and the reasons given."""
        reach, target = self._reach(bank_id), f"{file}:{line}" if line else file
        return markdown.why(
            self._local.why(reach.folder, target) if reach.folder else self._service.why_in(reach.own, target)
        )

    def pages(self, name: str = "", bank_id: str | None = None) -> str:
        """Read a page, such as Decisions, Tried and dropped, Constraints, Chores or Open. Without a name, list them."""
        bank = self._reach(bank_id).banks[0]
        if name:
            return self._service.page(bank, name).answer or "It has not been written yet."
        every = self._service.pages(bank)
        return (
            "\n".join(f"{path_of(page, every)}: {page.question}" for page in every if page.kind != "folder")
            or "There are no pages."
        )

    def status(self, bank_id: str | None = None) -> str:
        """Show what is stored, what was last injected, and the suggested habits that wait for a judge."""
        banks = self._reach(bank_id).banks
        lines = [
            f"{one.name}: {one.memories} memories in {one.documents} documents"
            for one in self._service.banks()
            if one.name in banks
        ]
        lines += [
            f"{count} jobs {state}"
            for state, count in self._service.job_counts(bank=banks[0]).items()
            if state in ("pending", "failed")
        ]
        for logged in [logged for logged in self._service.log(banks[:1], "", 50) if logged.memories][:1]:
            lines += [f"Last injected, at {logged.at.astimezone():%Y-%m-%d %H:%M}:", *map(entry, logged.memories)]
        if waiting := [one for one in self._service.lessons(banks[:1]) if not one.in_force][:MOST_SUGGESTIONS]:
            lines += ["Suggestions, which are no instructions:"]
            lines += [f"- [{one.short_id}] “{one.text}” (conversations: {one.conversations})" for one in waiting]
        return "\n".join(lines) or f"{banks[0]} has no memories yet."

    def retain(
        self,
        content: str,
        context: str | None = None,
        timestamp: str | None = None,
        tags: list[str] | None = None,
        metadata: dict[str, str] | None = None,
        document_id: str | None = None,
        preference: bool = False,
        bank_id: str | None = None,
    ) -> str:
        """Remember a lasting finding or decision, in words that stand alone. It is recorded as yours.

        With `preference`, `content` is a suggestion's id, or the user's exact words on how to always work."""
        reach, taught = self._reach(bank_id), ""
        if preference:
            return self._taught(reach, [content, *quotations(content)])
        if speaks_of_a_preference(" ".join([content, context or "", *(tags or ())])):
            with suppress(BackstoryError):
                taught = f" {self._taught(reach, [*quotations(content), content])}"
        # Always as the agent's own words, whatever they claim, so that they never become the user's rule.
        turn = Turn(speaker=ASSISTANT, text=content, kind="note", metadata=metadata or {}, author=reach.author)
        done = self._service.retain(
            reach.for_writing(),
            [turn],
            document=document_id,
            at=parsed_time(timestamp),
            context=context,
            tags=tags or (),
        )
        return f"Retained as [{done.memory_ids[0][:8]}].{taught}"

    def _taught(self, reach: Reach, quotes: Sequence[str]) -> str:
        lesson = self._service.teach(reach.for_writing(), quotes)
        return f"Saved as [{lesson.short_id}]. Tell the user that later conversations will open with: {lesson.wording}"

    def _dismissed(self, bank: str, rule_id: str) -> str:
        if (rule := self._service.rule([bank], rule_id)).in_force or not rule.conversations:
            raise BackstoryError(f"Only the user can remove that, with `backstory rule remove {rule.short_id}`.")
        return f"Dismissed: {self._service.remove_rule([bank], rule.id).text}"

    def correct(
        self,
        memory_id: str,
        text: str = "",
        reason: str = "",
        erase: bool = False,
        preference: bool = False,
        bank_id: str | None = None,
    ) -> str:
        """Retract a wrong memory, and with `text` retain what is right. `erase` only if the user asks to.

        With `preference`, it dismisses the suggestion that has this id."""
        reach = self._reach(bank_id)
        bank = reach.for_writing()
        if preference:
            return self._dismissed(bank, memory_id)
        old = self._service.get(reach.banks, memory_id)
        new = f" {self.retain(text, tags=list(old.tags), bank_id=bank_id)}" if text else ""
        if erase:
            left = self._service.related([old.bank], old.id)
            erased = self._service.erase(old.bank, [old.id])
            # A server's files are not its members' business.
            new += "".join(f" {one}" for one in (erased.remarks if reach.folder else erased.rules))
            for what, some in (("The same text", left.same_text), ("The rest of its message", left.rest_of_message)):
                new += f" {what} is still in {' '.join(f'[{one.short_id}]' for one in some[:20])}." if some else ""
        else:
            self._service.mark([old.bank], old.id, "retract", reason)
        return f"{'Erased' if erase else 'Retracted'} [{old.short_id}].{new}"


def _filter(tags: list[str] | None, match: TagsMatch, groups: object = None) -> Filter:
    try:
        tagged = TagFilter.model_validate({"tags": tags, "tags_match": match, "tag_groups": groups})
    except ValidationError as error:
        raise BackstoryError(f"The tags are not valid: {error.errors()[0]['msg']}.") from None
    return Filter(tag_rule=tagged.rule())
