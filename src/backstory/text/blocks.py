"""Recognises an injected block in a transcript."""

import re

from backstory.core.records import SHORT_ID

TAG = "backstory_memories"
_ENTRY = re.compile(rf"^(?:-|  Then) \[([0-9a-f]{{{SHORT_ID}}})\] ", re.MULTILINE)


def ids_in(text: str) -> list[str]:
    return _ENTRY.findall(text) if f"<{TAG}>" in text else []
