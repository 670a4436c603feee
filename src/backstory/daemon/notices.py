"""What the user is told of problems: each once, and again only if it went away and came back."""

import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from backstory import hook
from backstory.core.home import Home


class Notices:
    def __init__(self, home: Home) -> None:
        self._home, self._told = home, set[str]()

    def news(self, problems: Sequence[str]) -> str:
        news = []
        for problem in problems:
            # Details in brackets, such as the network's error, change while the problem stays the same.
            name = f"{zlib.crc32(problem.partition('(')[0].encode(errors='replace')):08x}.told"
            if name not in self._told and not any(os.path.lexists(folder / name) for folder in self._folders()):
                news.append(f"Backstory: {problem}")
                self._told.add(name)
                hook.leave(str(self._home.root), hook.NOTICES, name, b"told")
        return "\n".join(news)

    def clear(self) -> None:
        self._told.clear()
        for marker in (marker for folder in self._folders() for marker in folder.glob("*")):
            with suppress(OSError):
                marker.unlink()

    def _folders(self) -> list[Path]:
        return list(map(Path, hook.left_in(str(self._home.root), hook.NOTICES)))
