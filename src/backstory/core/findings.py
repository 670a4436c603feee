"""The result of one check of this machine."""

from dataclasses import dataclass

PAUSED = "Nothing is being recorded. `backstory resume` records again."


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    ok: bool
    detail: str
    warning: bool = False
    title: str = ""  # For the web page.

    def __str__(self) -> str:
        return f"{'WARN' if self.warning else 'ok  ' if self.ok else 'FAIL'}  {self.check}: {self.detail}"


def warning(check: str, detail: str, title: str = "") -> Finding:
    return Finding(check, True, detail, warning=True, title=title)
