"""Replies that a capable model wrote to our prompts, kept so that they can be given again.

A reply goes by the hash of its prompt's record. It gives each quote as a place in that record, and names known facts
and suggestions by the hash of their words.
"""

import hashlib
import json
import re
import time
from pathlib import Path

from benchmarks import sets

FOLDER = Path(__file__).parent / "data" / "replies"
_KNOWN = re.compile(r'^(\w{8}) \d{4}-\d\d-\d\d (".*)$', re.MULTILINE)
_SUGGESTED = re.compile(r'^(\d+)\. (".*") \(\d+\)$', re.MULTILINE)


class Replies:
    def __init__(self, name, tray=None):
        """With a `tray`, a prompt that has no reply is left there as `prompt`, until someone writes `reply`."""
        self._file, self._tray, self.missing = FOLDER / f"{name}.json", tray, 0
        self._replies = sets.read(self._file) if self._file.exists() else {}

    def answer(self, asked):
        if "exchanges" not in asked.schema["properties"]:
            return {"facts": [], "observations": []}
        start = re.search(r"^#1 ", asked.text, re.MULTILINE).start()
        before, record = asked.text[:start], asked.text[start:]
        hashes = {name: _hashed(words) for form in (_KNOWN, _SUGGESTED) for name, words in form.findall(before)}
        if _hashed(record) not in self._replies and self._tray:
            self._replies[_hashed(record)] = _packed(self._written_for(asked), record, hashes)
            lines = (f'"{name}":{json.dumps(one, separators=(",", ":"))}' for name, one in self._replies.items())
            self._file.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        self.missing += _hashed(record) not in self._replies
        names = {digest: name for name, digest in hashes.items()}
        return {"facts": []} | _unpacked(self._replies.get(_hashed(record), {}), record, names)

    def _written_for(self, asked):
        self._tray.mkdir(parents=True, exist_ok=True)
        (self._tray / "instructions").write_text(f"{asked.instructions}\n{json.dumps(asked.schema)}", encoding="utf-8")
        (self._tray / "prompt").write_text(asked.text, encoding="utf-8")
        while not (reply := self._tray / "reply").exists():
            time.sleep(0.1)
        written = sets.read(reply)
        reply.unlink()
        return written


def _hashed(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _packed(value, record, hashes, key=""):
    if isinstance(value, dict):
        return {name: _packed(one, record, hashes, name) for name, one in value.items() if one}
    if isinstance(value, list):
        return [_packed(one, record, hashes, key) for one in value]
    if key in ("supersedes", "wishes"):
        return hashes.get(str(value), "")
    if key in ("quote", "reason", "preferences"):
        letters = re.findall(r"[^\W_]", value.replace("\\n", " "))
        found = re.search(r"[\W_]*".join(map(re.escape, letters)), record.replace("\\n", "  "), re.IGNORECASE)
        return {"at": found.span()} if found else "It was misquoted."
    return value


def _unpacked(value, record, names, key=""):
    if key in ("supersedes", "wishes"):
        return [names[one] for one in value if one in names]
    if isinstance(value, list):
        return [_unpacked(one, record, names) for one in value]
    if isinstance(value, dict) and "at" in value:
        return record[slice(*value["at"])]
    if isinstance(value, dict):
        return {name: _unpacked(one, record, names, name) for name, one in value.items()}
    return value
