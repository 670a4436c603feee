"""What the user is told of problems: each once, and again only if it went away and came back."""

import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from backstory import hook
from backstory.core.home import Home

# A full disk shows in many errors, each with this remedy, and is still one problem.
_ABOUT_THE_DISK, _DISK = "disk has room", "disk.told"
# The disk may have had room meanwhile, with no daemon there to see it.
DISK_TOLD_SECONDS = 86_400


class Notices:
    def __init__(self, home: Home) -> None:
        self._home, self._told_at = home, dict[str, float]()

    def news(self, problems: Sequence[str]) -> str:
        """Returns what the user has not been told yet, which from then on counts as told."""
        text = self.untold(problems)
        self.mark_as_told(problems)
        return text

    def untold(self, problems: Sequence[str]) -> str:
        first = {_name(problem): problem for problem in reversed(problems)}
        return "\n".join(f"Backstory: {first[name]}" for name in reversed(first) if not self._is_told(name))

    def mark_as_told(self, problems: Sequence[str]) -> None:
        for name in map(_name, problems):
            if not self._is_told(name):
                self.clear(name)
                self._told_at[name] = time.time()
                hook.leave(str(self._home.root), hook.NOTICES, name, b"told")

    def note_recovery(self, problems: Callable[[], Sequence[str]]) -> None:
        """Clears the notice of a full disk once it has room, since it may fill up again before the next prompt."""
        has_room = self._is_told(_DISK) and not hook.shortage(str(self._home.root))
        if has_room and _DISK not in map(_name, problems()):
            self.clear(_DISK)

    def clear(self, name: str = "*") -> None:
        self._told_at = {one: at for one, at in self._told_at.items() if name not in (one, "*")}
        for marker in (marker for folder in self._folders() for marker in folder.glob("*")):
            with suppress(OSError):
                if name in (marker.name, "*"):
                    marker.unlink()

    def _is_told(self, name: str) -> bool:
        times = [self._told_at[name]] if name in self._told_at else []
        for folder in self._folders():
            with suppress(OSError):
                times.append((folder / name).lstat().st_mtime)
        return any(name != _DISK or abs(time.time() - at) < DISK_TOLD_SECONDS for at in times)

    def _folders(self) -> list[Path]:
        return list(map(Path, hook.left_in(str(self._home.root), hook.NOTICES)))


def _name(problem: str) -> str:
    # Details in brackets, such as the network's error, change while the problem stays the same.
    number = zlib.crc32(problem.partition("(")[0].encode(errors="replace"))
    return _DISK if _ABOUT_THE_DISK in problem else f"{number:08x}.told"
