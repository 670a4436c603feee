"""What a Claude Code conversation has from the one that it was forked from."""

import glob
from contextlib import suppress
from pathlib import Path

from backstory.hosts import lines
from backstory.hosts.base import MALFORMED, Fork
from backstory.hosts.lines import Row


def copied_part(transcript: Path) -> tuple[Fork | None, int]:
    """Returns the fork that this conversation is, and the offset of the last row that is marked as a copy.

    `--fork-session` marks only the model's rows, so the first of those that is not marked ends the search.
    """
    ancestors: list[str] = []
    keeps_keys, last = True, 0
    with suppress(OSError, *MALFORMED), transcript.open("rb") as file:
        for start, _, row in lines.rows(file, 0):
            if not row or row.get("type") not in ("user", "assistant", "attachment"):
                continue
            if row.get("isSidechain"):
                if not ancestors:
                    break
            elif ancestor := _first_written_in(row):
                ancestors.append(ancestor)
                keeps_keys &= (row.get("forkedFrom") or {}).get("messageUuid", row.get("uuid")) == row.get("uuid")
                last = start
            elif row["type"] == "assistant" and row["message"].get("model") != "<synthetic>":
                break
    if not ancestors:
        return None, 0
    names = (glob.escape(Path(one).name) for one in dict.fromkeys(ancestors))
    sources = tuple(path for name in names for path in transcript.parents[1].glob(f"*/{name}.jsonl"))
    return Fork(parent=ancestors[-1], sources=sources, keeps_keys=keeps_keys), last


def _first_written_in(row: Row) -> str | None:
    named = (row.get("forkedFrom") or {}).get("sessionId"), row.get("requestSessionId")
    return next((str(one) for one in named if one and one != row.get("sessionId")), None)
