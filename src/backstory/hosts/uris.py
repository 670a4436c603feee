"""Paths that hosts give as URIs."""

import re
import sys
from urllib.parse import unquote


def file_of(uri: str) -> str | None:
    """Returns the path of a `file:` URI, or None if it names something on another machine."""
    if not (found := re.match(r"file://([^/?#]*)(/[^?#]*)", uri)):
        return None
    machine, path = "" if found[1] == "localhost" else found[1], unquote(found[2])
    if sys.platform == "win32":
        return f"//{machine}{path}" if machine else path[1:]
    return None if machine else path
