"""Follows a shell's working folder from command to command."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
LONGEST_PATH = 4096


@dataclass(frozen=True, slots=True)
class Place:
    folder: str
    previous: str | None = None  # Where `cd -` leads.
    stack: tuple[str, ...] = ()  # Where `popd` leads, the next one last.
    variables: Mapping[str, str] = field(default_factory=dict)  # Those that the line itself has set.

    def after(self, words: Sequence[str]) -> "Place":
        """Returns where the shell is once the given command has succeeded."""
        program, *rest = words
        target = next((word for word in rest if word == "-" or not word.startswith("-")), None)
        if program == "cd":
            return self.entering("~" if target is None else "$OLDPWD" if target == "-" else target)
        if program == "pushd" and target:
            return replace(self.entering(target), stack=(*self.stack, self.folder))
        if program in ("pushd", "popd") and self.stack:
            swapped = (self.folder,) if program == "pushd" else ()
            return replace(self, folder=self.stack[-1], previous=self.folder, stack=(*self.stack[:-1], *swapped))
        return self.assigning(rest) if program == "export" else self

    def assigning(self, assignments: Sequence[str]) -> "Place":
        given = {name: self._expanded(value) for name, _, value in (word.partition("=") for word in assignments)}
        return replace(self, variables={**self.variables, **given})

    def entering(self, path: str) -> "Place":
        """Moves to `path`. If the line does not spell the path out, the best guess is that the folder stays."""
        path = self._expanded(path)
        folder = os.path.normpath(re.sub(r"^//+", "/", os.path.join(self.folder, path)))
        is_unknown = "$" in path or path.startswith("~") or len(folder) > LONGEST_PATH
        return replace(self, folder=self.folder if is_unknown else folder, previous=self.folder)

    def _expanded(self, text: str) -> str:
        known = {"HOME": os.path.expanduser("~"), **self.variables, "PWD": self.folder, "OLDPWD": self.previous}
        text = re.sub(r"^~(?=/|$)", "${HOME}", text[:LONGEST_PATH])
        return _VARIABLE.sub(lambda found: known.get(found[1] or found[2]) or found[0], text)[:LONGEST_PATH]
