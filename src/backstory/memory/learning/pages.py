"""Standing questions, whose answers are written again only when their evidence changes."""

import uuid
from dataclasses import replace

from backstory.core.errors import BackstoryError, Conflict, NotFound
from backstory.core.guidance import Page
from backstory.memory.drafts import checked_name
from backstory.storage import banks, pages
from backstory.storage.store import Store
from backstory.text.clean import clean, clean_values, label
from backstory.text.page_layout import path_of
from backstory.text.terms import telling_terms

MOST_PAGES, DEEPEST, LONGEST_QUESTION = 500, 10, 4000


class Pages:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def listed(self, bank: str) -> list[Page]:
        with self._database.reading() as db:
            return [page for found in self._store.banks(bank) for page in pages.pages_of(db, found.id)]

    def get(self, bank: str, name: str) -> Page:
        """Finds a page by its id, by its path such as `design/Storage`, or by its name."""
        every = self.listed(bank)
        found = (
            [page for page in every if page.id == name]
            or [page for page in every if path_of(page, every).casefold() == name.casefold()]
            or [page for page in every if page.name.casefold() == name.casefold()]
        )
        if len(found) != 1:
            raise NotFound(f"{len(found) or 'No'} pages in {bank} go by {name!r}. `backstory page list` shows them.")
        return found[0]

    def search(self, bank: str, query: str, limit: int) -> list[tuple[Page, float]]:
        wanted, scored = set(telling_terms(query)), []
        for page in self.listed(bank):
            heading, body = set(telling_terms(f"{page.name} {page.question}")), set(telling_terms(page.answer))
            if page.kind != "folder" and (score := 2 * len(wanted & heading) + len(wanted & body)):
                scored.append((page, score / (3 * len(wanted))))
        return sorted(scored, key=lambda pair: -pair[1])[:limit]

    def save(self, bank: str, page: Page, *, new: bool = False) -> tuple[Page, str | None]:
        """Saves a page, and returns it with the id of the job that will write its answer (None for a folder)."""
        prefix = {"page": "kp-", "folder": "kf-", "model": ""}[page.kind]
        page = replace(
            page,
            id=checked_name(page.id, "page") if page.id else f"{prefix}{uuid.uuid4().hex}",
            name=label(page.name),
            question=clean(page.question),
            tags=tuple(map(label, page.tags)),
            options=clean_values(page.options),
            created_at=page.created_at or self._store.clock(),
        )
        with self._database.writing() as db:
            bank_id = banks.ensure(db, checked_name(bank, "bank"), self._store.clock()).id
            _check(page, pages.pages_of(db, bank_id), new)
            pages.save(db, bank_id, page)
            job = None if page.kind == "folder" else self._store.expect_job(db, bank_id, "page", page.id, at_once=True)
        return self.get(bank, page.id), job

    def delete(self, bank: str, name: str) -> int:
        """Deletes a page, or a folder with all that is in it. Returns how many went."""
        with self._store.erasing() as (db, _):
            doomed, every = [self.get(bank, name)], self.listed(bank)
            for page in doomed:
                doomed.extend(child for child in every if child.parent == page.id)
                pages.delete(db, self._store.banks(bank)[0].id, page)
        return len(doomed)

    def clear(self, bank: str, name: str) -> Page:
        with self._database.writing() as db:
            page = self.get(bank, name)
            pages.set_answer(db, self._store.banks(bank)[0].id, page.id, (), answer="", basis=None, refreshed_at=None)
        return self.get(bank, page.id)

    def refresh(self, bank: str, name: str) -> str:
        """Has a page written again though nothing changed. Returns the job's id."""
        with self._database.writing() as db:
            page, bank_id = self.get(bank, name), self._store.banks(bank)[0].id
            pages.set_answer(db, bank_id, page.id, pages.sources(db, bank_id, page.id), basis=None)
            return self._store.expect_job(db, bank_id, "page", page.id, at_once=True)


def _check(page: Page, every: list[Page], new: bool) -> None:
    others = {other.id: other for other in every if other.id != page.id}
    if new and len(others) < len(every):
        raise Conflict(f"There is a page with the id {page.id!r} already. Choose another.")
    if not page.name or (page.kind != "folder" and not 0 < len(page.question) <= LONGEST_QUESTION):
        raise BackstoryError(f"A page needs a name, and a question of 1 to {LONGEST_QUESTION:,} characters.")
    if len(others) >= MOST_PAGES:
        raise BackstoryError(f"A bank holds at most {MOST_PAGES} pages and folders. Remove some.")
    siblings = (
        other for other in others.values() if other.parent == page.parent and "model" not in (page.kind, other.kind)
    )
    if any(other.name.casefold() == page.name.casefold() for other in siblings):
        raise Conflict(f"There is a page or folder named {page.name!r} there already. Choose another name.")
    parent = page.parent
    for _ in range(DEEPEST):
        if parent is None:
            return
        if parent not in others or others[parent].kind != "folder":
            raise BackstoryError(f"{parent!r} is not a folder that this can go in.")
        parent = others[parent].parent
    raise BackstoryError(f"Folders go at most {DEEPEST} deep.")
