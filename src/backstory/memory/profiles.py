"""What each bank is for: its missions, disposition and directives."""

import uuid
from dataclasses import asdict, replace
from typing import Any

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.guidance import LONGEST, TRAITS, Directive, Profile
from backstory.memory.drafts import checked_name
from backstory.storage import banks, pages
from backstory.storage.store import Store
from backstory.text.clean import clean_values, label

MOST_DIRECTIVES = 200


class Profiles:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def get(self, bank: str) -> Profile:
        with self._database.reading() as db:
            return Profile(**banks.profile(db, bank))

    def change(self, bank: str, **values: Any) -> Profile:
        """Changes a bank's profile, making the bank if it is new. None returns a value to its default."""
        for name, value in values.items():
            if name in TRAITS and value not in (None, 1, 2, 3, 4, 5):
                raise BackstoryError(f"{name} goes from 1 to 5.")
            if isinstance(value, str) and len(value) > LONGEST:
                raise BackstoryError(f"{name} holds at most {LONGEST:,} characters.")
        with self._database.writing() as db:
            bank_id = banks.ensure(db, checked_name(bank, "bank"), self._store.clock()).id
            merged = banks.profile(db, bank) | clean_values(values)
            profile = Profile(**{name: value for name, value in merged.items() if value is not None})
            banks.set_profile(
                db, bank_id, {name: value for name, value in asdict(profile).items() if merged.get(name) is not None}
            )
        return profile

    def directives(self, bank: str) -> list[Directive]:
        with self._database.reading() as db:
            return [one for found in self._store.banks(bank) for one in pages.directives_of(db, found.id)]

    def directive(self, bank: str, name: str) -> Directive:
        """Finds a directive by its name or the start of its id."""
        found = [
            one for one in self.directives(bank) if one.name == name or (len(name) > 3 and one.id.startswith(name))
        ]
        if len(found) != 1:
            raise NotFound(
                f"{len(found) or 'No'} directives in {bank} go by {name!r}. `backstory directive list` shows them."
            )
        return found[0]

    def save_directive(self, bank: str, directive: Directive) -> Directive:
        now = self._store.clock()
        directive = replace(
            directive,
            id=directive.id or str(uuid.uuid4()),
            name=label(directive.name),
            content=clean_values(directive.content),
            tags=tuple(map(label, directive.tags)),
            created_at=directive.created_at or now,
            updated_at=now,
        )
        if not (directive.name and 0 < len(directive.content) <= LONGEST):
            raise BackstoryError(f"A directive needs a name, and 1 to {LONGEST:,} characters of content.")
        with self._database.writing() as db:
            if len([one for one in self.directives(bank) if one.id != directive.id]) >= MOST_DIRECTIVES:
                raise BackstoryError(f"A bank holds at most {MOST_DIRECTIVES} directives. Remove some.")
            pages.save(db, banks.ensure(db, checked_name(bank, "bank"), now).id, directive)
        return directive

    def delete_directive(self, bank: str, name: str) -> None:
        with self._store.erasing() as (db, _):
            directive = self.directive(bank, name)
            pages.delete(db, self._store.banks(bank)[0].id, directive)
