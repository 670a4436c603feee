"""Looking through a bank, and marking what is in it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from backstory.core.errors import NotFound
from backstory.core.listings import Document, Entity, LogEntry, Provenance
from backstory.core.records import Filter, Listing, Marking, Memory
from backstory.memory import authorship
from backstory.memory.intake import Intake
from backstory.memory.profiles import Profiles
from backstory.storage import banks as bank_store
from backstory.storage import browsing, erasing, injections, learning, memories, passages, superseding
from backstory.storage.store import Store
from backstory.text.clean import label
from backstory.text.entities import entity_key, name_key

MOST_BY_ENTITY = 10_000
_EVERYTHING = Filter()


class Browsing:
    def __init__(self, store: Store, intake: Intake, profiles: Profiles) -> None:
        self._store, self._database = store, store.database
        self._intake, self._profiles = intake, profiles

    def memories(
        self,
        banks: Sequence[str],
        where: Filter = _EVERYTHING,
        limit: int = 100,
        offset: int = 0,
        *,
        entity: str | None = None,
        **narrowing: Any,
    ) -> Listing:
        """Returns a page of memories, the latest first. `browsing.selected` names the other ways to narrow them."""
        numbers = None if entity is None else self._naming(banks, entity)
        with self._database.reading() as db:
            return memories.page(
                db,
                browsing.selected(db, self._store.bank_ids(banks), where, numbers=numbers, **narrowing),
                limit,
                offset,
            )

    def in_order(self, bank: str, document: str, size: int, offset: int, at: int | None) -> Listing:
        """Returns a page of a document in order: the one with the memory numbered `at`, or else from `offset`."""
        with self._database.reading() as db:
            numbers = browsing.numbers_in(db, self._store.bank_ids(bank), document)
            offset = numbers.index(at) // size * size if at in numbers else offset
            shown = memories.numbered(db, numbers[offset : offset + size])
        return Listing(items=tuple(shown[one] for one in sorted(shown)), total=len(numbers), limit=size, offset=offset)

    def documents(
        self, banks: Sequence[str], where: Filter = _EVERYTHING, limit: int = 100, offset: int = 0, **narrowing: Any
    ) -> tuple[list[Document], int]:
        with self._database.reading() as db:
            having = None if where == _EVERYTHING else browsing.selected(db, self._store.bank_ids(banks), where)
            return browsing.documents_in(db, self._store.bank_ids(banks), limit, offset, having=having, **narrowing)

    def document(self, bank: str, name: str) -> tuple[Document, str]:
        for found in self.documents([bank], name=name)[0]:
            with self._database.reading() as db:
                return found, browsing.text_of(db, self._store.bank_ids([bank])[0], name)
        raise NotFound(f"There is no document {name!r} in {bank}.")

    def provenance(self, banks: Sequence[str], memory_id: str, span: int = 4) -> Provenance:
        memory = self._store.memory(banks, memory_id)
        with self._database.reading() as db:
            sources = learning.sources_of(db, memory.number)
            anchor = learning.quoted_by(db, memory)[0] if memory.kind == "fact" and sources else memory
            return Provenance(
                memory=memory,
                around=tuple(passages.around(db, anchor.number, span, span)),
                evidence=tuple(sources),
                derived=tuple(learning.drawn_from(db, memory.number)),
                history=((memory.learned_at, "Stored"), *learning.history(db, memory.number)),
            )

    def sources(self, memory: Memory) -> list[Memory]:
        with self._database.reading() as db:
            return learning.sources_of(db, memory.number) if memory.kind in ("fact", "observation") else []

    def log(self, banks: Sequence[str], conversation: str = "", limit: int = 20, offset: int = 0) -> list[LogEntry]:
        return self._database.read(injections.latest, banks, conversation, limit, offset)

    def tags(self, banks: Sequence[str]) -> list[tuple[str, int]]:
        with self._database.reading() as db:
            return browsing.tag_counts(db, self._store.bank_ids(banks)).most_common()

    def entities(self, banks: Sequence[str], where: Filter = _EVERYTHING, latest: int | None = None) -> list[Entity]:
        """Returns entities, the most mentioned first. With `latest`, only that many recent memories are read."""
        seen: dict[str, tuple[str, list[datetime]]] = {}
        for _, names, said_at in self._named(banks, where, latest):
            for name in names:
                seen.setdefault(entity_key(name), (name, []))[1].append(said_at)
        found = (
            Entity(key=key, name=name, mentions=len(times), first_seen=min(times), last_seen=max(times))
            for key, (name, times) in seen.items()
        )
        return sorted(found, key=lambda entity: (-entity.mentions, entity.key))

    def merge_entities(self, bank: str, name: str, into: str) -> int:
        """Merges an entity into another, in future memories too. Returns how many memories named it."""
        key, into = entity_key(name), label(into)
        with self._database.reading() as db:
            found = memories.numbered(db, self._naming([bank], name)).values()
        if not found:
            raise NotFound(f"No memory in {bank} names {name!r}. `backstory entity list` shows the entities.")
        with self._database.writing() as db:
            self._profiles.change(bank, aliases=self._profiles.get(bank).aliases | {key: into})
            for memory in found:
                names = {
                    entity_key(new): new for old in memory.entities for new in [into if entity_key(old) == key else old]
                }
                memories.update(db, [memory.number], entities=list(names.values()))
            bank_store.outdate_index(db, self._store.bank_ids([bank])[0])
        self._intake.refresh(bank)
        return len(found)

    def mark(self, banks: Sequence[str], memory_id: str, how: Marking, reason: str = "") -> Memory:
        """Marks a memory and its repeats. What is retracted leaves recall with all that was drawn from it."""
        with self._database.writing() as db:
            memory, now = self._store.memory(banks, memory_id), self._store.clock()
            markings: dict[Marking, tuple[str, dict[str, Any]]] = {
                "retract": ("Retracted", {"true_until": now, "reason": label(reason) or "retracted"}),
                "restore": ("Restored", {"true_until": None, "reason": None}),
                "pin": ("Pinned", {"pinned": True}),
                "unpin": ("Unpinned", {"pinned": False}),
                "unhelpful": ("Marked unhelpful", {"unhelpful": memory.unhelpful + 1}),
                "helpful": ("Marked helpful", {"unhelpful": 0}),
            }
            (what, values), bank_id = markings[how], self._store.bank_ids([memory.bank])[0]
            numbers = {one.number for one in memories.matching(db, memories.repeats_of(db, bank_id, memory))}
            if "true_until" in values:
                authorship.check(db, memories.with_numbers([memory.number]))
                numbers |= erasing.derived_from(db, numbers)
                erasing.clear_pages(db, numbers)
            memories.update(db, numbers, **values)
            if "true_until" in values:
                superseding.after_marking(db, numbers)
            self._store.note_change(db, bank_id)
            learning.note_change(db, [memory.number], now, what)
        return self._store.memory(memory.bank, memory.id)

    def relabel(self, bank: str, numbers: Sequence[int], **values: Any) -> None:
        """Change what these memories are filed under: type, tags, times, context or entities."""
        with self._database.writing() as db:
            authorship.check(db, memories.with_numbers(numbers))
            memories.update(db, numbers, **values)
            learning.note_change(db, numbers, self._store.clock(), f"Changed: {', '.join(values)}")
            bank_store.outdate_index(db, self._store.bank_ids([bank])[0])
        self._intake.refresh(bank)

    def _naming(self, banks: Sequence[str], entity: str) -> list[int]:
        """Returns the numbers of the memories that name an entity, the latest first."""
        key = (
            entity if entity.islower() and ":" in entity and "/" not in entity else entity_key(entity)
        )  # An entity's key is accepted in place of its name.
        wanted = list({name_key(entity), key.rpartition(":")[2]})
        found = self._store.search(
            banks, lambda indexes: [index.keywords.matching("entities", wanted, MOST_BY_ENTITY) for index in indexes]
        )
        numbers = sorted((number for some in found for number in some), reverse=True)
        if ":" not in key:
            return numbers
        # The index knows a file by its name alone, which other folders may have too.
        rows = self._named(banks, _EVERYTHING, None, numbers)
        return [number for number, names, _ in rows if {key, entity_key(entity)} & set(map(entity_key, names))]

    def _named(
        self, banks: Sequence[str], where: Filter, latest: int | None, numbers: Sequence[int] | None = None
    ) -> list[Sequence[Any]]:
        with self._database.reading() as db:
            return list(
                browsing.entities_named(
                    db, browsing.selected(db, self._store.bank_ids(banks), where, numbers=numbers), latest
                )
            )
