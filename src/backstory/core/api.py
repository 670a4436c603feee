"""The interface to memory, the same in this process and through the daemon."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Protocol

from backstory.core.guidance import Reflection
from backstory.core.listings import BankStats
from backstory.core.records import Budget, Filter, Listing, Memory, Recall, Reranker, Retained, Situation, Turn


class Memories(Protocol):
    """`banks` is one name or several; a bank that does not exist yet is empty."""

    def retain(
        self,
        bank: str,
        content: str | Sequence[Turn],
        *,
        document: str | None = None,
        at: datetime | None = None,
        context: str | None = None,
        tags: Sequence[str] = (),
    ) -> Retained:
        """Store a note or a conversation, appending to `document` if it exists. Recallable on return."""

    def recall(
        self,
        banks: str | Sequence[str],
        query: str,
        *,
        max_tokens: int = 4096,
        budget: Budget | None = None,
        reranker: Reranker | None = None,
        where: Filter | None = None,
        situation: Situation | None = None,
        gated: bool = False,
        explain: bool = False,
    ) -> Recall:
        """The best memories that fit in `max_tokens`, best first. The settings give the usual budget and reranker.

        With `gated`, only those worth an agent's attention, often none. With `explain`, each hit says
        which searches found it and what each signal added.
        """

    def reflect(
        self,
        banks: str | Sequence[str],
        question: str,
        *,
        budget: Budget = "mid",
        context: str = "",
        max_tokens: int = 2048,
        schema: dict[str, Any] | None = None,
        where: Filter | None = None,
    ) -> Reflection:
        """An answer with checked citations; without a model, the dated evidence. The first bank's profile applies."""

    def list_memories(
        self, banks: str | Sequence[str], *, document: str | None = None, limit: int = 100, offset: int = 0
    ) -> Listing:
        """Memories, the latest first."""

    def get(self, banks: str | Sequence[str], memory_id: str) -> Memory:
        """One memory, by its id or an unambiguous start of it."""

    def edit(self, banks: str | Sequence[str], memory_id: str, text: str) -> Memory:
        """Replace the text of a memory. The old text is erased, and other turns that hold it stay."""

    def forget(self, banks: str | Sequence[str], memory_id: str) -> int:
        """Erase a memory for good. Other turns that hold its text stay. Returns how many went."""

    def forget_document(self, banks: str | Sequence[str], document: str) -> int:
        """Erase a conversation or a note for good. Returns how many memories went."""

    def delete_bank(self, bank: str) -> int:
        """Erase a bank for good. Returns how many memories went."""

    def rename_bank(self, old: str, new: str) -> None:
        """Projects that used the old name follow it to the new one."""

    def banks(self) -> Sequence[BankStats]:
        """Every bank, by name."""
