"""A large bank's catalog and vectors as a file, since reading them from the database takes seconds."""

import hashlib
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path

from backstory.storage.database import REVISION
from backstory.storage.index import catalog, matrix, rows
from backstory.storage.index.catalog import Catalog
from backstory.storage.index.matrix import Matrix

_FILE = "snapshot.zip"


def save(folder: Path, model: str, parts: tuple[Matrix, Catalog]) -> None:
    draft = folder / f"{_FILE}.draft"
    with suppress(OSError):  # Without one, the next start is only slower.
        try:
            with zipfile.ZipFile(draft, "w") as archive, archive.open(_name(model), "w", force_zip64=True) as file:
                pickle.dump(parts, file, pickle.HIGHEST_PROTOCOL)
            draft.replace(folder / _FILE)
        finally:
            draft.unlink(missing_ok=True)


def load(folder: Path, model: str) -> tuple[Matrix, Catalog]:
    """Returns empty parts if the file is missing or spoiled, or is another model's or another version's."""
    with suppress(Exception), zipfile.ZipFile(folder / _FILE) as archive:  # Spoiled bytes can raise anything.
        if archive.testzip() is None:
            with archive.open(_name(model)) as file:
                parts: tuple[Matrix, Catalog] = pickle.load(file)
            return parts
    return Matrix(), Catalog()


def _name(model: str) -> str:
    sources = (Path(str(module.__file__)).read_bytes() for module in (catalog, matrix, rows))
    return hashlib.blake2b(b"".join([f"{REVISION} {model}".encode(), *sources]), digest_size=8).hexdigest()
