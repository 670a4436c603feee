"""Finds the things that a text names, by their form alone."""

import re
from collections.abc import Iterable
from functools import lru_cache

from backstory.text.passages import files_named

MOST_ENTITIES = 30
_JOINTS = re.compile(r"[\W_]+")
_FORMS = re.compile(
    r"""`([^`\n]{3,60})`
    | \[\[([^\]|\#\n]{1,100}+)                                        # A wikilink.
    | (?:^(?:Ran|Failed):[ ]|^\$[ ])([a-z][\w.-]{1,30}(?:[ ][a-z][a-z:-]{1,30}(?![\w./]))?)  # A command.
    | \b(?:npm|pnpm|yarn|pip3?|uv|cargo|go|apt|brew|gem)[ ](?:install|add|get)[ ](?:-\S{1,20}[ ])?
      (@?[a-z][\w./-]{1,60})                                            # A package.
    | (?<![\w@#-])(
        @[a-z][\w-]{1,40}+/[\w.-]{1,60}+
      | [A-Z]{2,10}+-\d{1,7}\b | \#\d{2,7}\b | [A-Z]{1,5}+\d{3,5}\b     # A ticket or an error code.
      | [A-Za-z][A-Za-z0-9]{0,40}+(?:_++[A-Za-z0-9]{1,40}+){1,8}+       # snake_case
      | [A-Za-z][a-z0-9]{1,30}+(?:[A-Z]{1,8}+[a-z0-9]{0,30}+){1,8}+     # camelCase
      | [A-Z]{3,30}+\b
      | (?<=[a-z,][ ])[A-Z][a-z]{2,30}+(?:[ ][A-Z][a-z]{2,30}+){0,2}+   # A name, not a sentence's first word.
    )""",
    re.VERBOSE | re.MULTILINE,
)


@lru_cache(maxsize=4000)
def entity_key(name: str) -> str:
    """Returns a key like `name_key`, except that files of one name in different folders get different keys."""
    folders = "" if name.startswith("@") or " " in name else name.rstrip("/").rpartition("/")[0]
    return ":".join([*filter(None, (_JOINTS.sub("", part).casefold() for part in folders.split("/"))), name_key(name)])


@lru_cache(maxsize=4000)
def name_key(name: str) -> str:
    """Returns a key that is the same for `user_id`, `userId` and `user-ids`, and ignores a file's folder."""
    last = name if name.startswith("@") or " " in name else name.rstrip("/").rpartition("/")[2]
    key = _JOINTS.sub("", last.partition("(")[0]).casefold()
    return key[:-1] if len(key) > 4 and key.endswith("s") else key


def entities(text: str, given: Iterable[str] = ()) -> dict[str, str]:
    """Maps the key of each entity in the text to its name as first written."""
    found, keys = dict[str, str](), ""
    for name in (*given, *files_named(text), *("".join(groups) for groups in _FORMS.findall(text))):
        # `retry.py` beside `billing/retry.py` is that file.
        key = entity_key(name)
        if len(name_key(name)) > 1 and len(found) < MOST_ENTITIES and key not in found and f":{key}\n" not in keys:
            found[key], keys = name, f"{keys}{key}\n"
    return found
