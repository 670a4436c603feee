"""Makes line marks: keyed hashes of the lines that an edit added and removed. No file's contents are stored."""

import hashlib
import os
import re
import secrets
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from backstory.capture import git
from backstory.core.home import Home, write_atomically
from backstory.core.recording import LineMarks, Transcript
from backstory.hosts.base import Said
from backstory.hosts.edits import Change
from backstory.text.known_secrets import SecretFinder
from backstory.text.redact import redact

# A shorter line, such as a closing brace, is everywhere. An edit with more lines is generated, and a part will do.
SHORTEST_LINE, LONGEST_LINE, MOST_LINES = 12, 2000, 2000
KEY_BYTES, FILES_AT_ONCE = 32, 200
_HOLDS_SECRETS = re.compile(
    r"""(?ix)(?:^|/)(?:\.(?:ssh|aws|gnupg|kube|docker)/|\.?secrets?/|(?:
        [^/]*\.env(?:[.-][^/]*|rc)?|\.dev\.vars|id_(?:rsa|dsa|ecdsa|ed25519)[^/]*|kubeconfig
        |[._](?:netrc|npmrc|yarnrc\.yml|pypirc|pgpass|htpasswd|git-credentials|my\.cnf)
        |[^/]*\.(?:pem|key|p8|p12|pfx|jks|keystore|kdbx|ppk|tfvars|tfstate)
        |[^/]*(?:secret|credential|password|service[-_]?account)s?(?:[._-][^/]*)?\.(?:json|ya?ml|toml|ini|txt|xml|conf|properties|csv)
        |\.?(?:secret|credential|password)s?
    )$)"""
)
_SETS_A_NUMBER, _COMMENT = re.compile(r"\W?\w{3,}\W? ?[:=] ?\d+\w?[,;]?"), re.compile(r" (?:#|//|--) ")
# Git would quote such a name, and its answer would then not be recognised.
_ODD_NAME = re.compile(r'["\\\x00-\x1f\x7f]|^:')


def key_in(home: Home) -> tuple[bytes, bool]:
    """Returns the key, and whether it is new. It is in no database, so no backup can confirm a guessed line."""
    if len(key := stored_key(home)) == KEY_BYTES:
        return key, False
    write_atomically(home.marks_key, key := secrets.token_bytes(KEY_BYTES))
    return key, True


def stored_key(home: Home) -> bytes:
    with suppress(FileNotFoundError):
        return home.marks_key.read_bytes()[: KEY_BYTES + 1]
    return b""


def of_edits(key: bytes, transcript: Transcript, turns: Sequence[Said], known: SecretFinder) -> dict[str, LineMarks]:
    """Maps the turn key of each edit to its marks."""
    edits = [(said, said.turn.step.file) for said in turns if said.turn.step and any(said.change)]
    allowed = _may_be_marked({file for _, file in edits}, transcript) if edits else set()
    marks = {}
    for said, file in edits:
        if said.turn.key and file in allowed:
            before, after = (_lines(text) for text in (said.change.before, said.change.after))
            added, removed = (
                [one for one in some if one not in other] for some, other in ((after, before), (before, after))
            )
            marks[said.turn.key] = LineMarks(
                *(_marks(key, file, some[:MOST_LINES], known) for some in (added, removed))
            )
    return marks


def _lines(text: str) -> dict[str, None]:
    tidied = (" ".join(line.split()) for line in text.split("\n") if len(line) <= LONGEST_LINE)
    return dict.fromkeys(line for line in tidied if len(line) >= SHORTEST_LINE or _SETS_A_NUMBER.fullmatch(line))


def _marks(key: bytes, file: str, lines: Sequence[str], known: SecretFinder) -> frozenset[int]:
    # Whoever has the data folder has the key too, and could try passwords until a mark fits.
    harmless = set(lines).intersection(known.masked(redact("\n".join(lines))).split("\n"))
    return _hashed(key, file, harmless)


def of_a_text(key: bytes, file: str, text: str) -> frozenset[int]:
    """Returns the marks of a text's lines, to compare and never to store."""
    return _hashed(key, file, _lines(text))


def of_a_call(key: bytes, file: str, change: Change, on_disk: str, *, is_made: bool) -> LineMarks:
    """Returns the marks of an edit that is about to be made, or has just been. They are never to be stored."""
    here = set(_lines(on_disk))
    before, after = here if change.is_whole and not is_made else set(_lines(change.before)), set(_lines(change.after))
    added, removed = after - before, before - after
    # An edit may name only a part of a line, and the file has the rest.
    present, absent = (change.after, change.before) if is_made else (change.before, change.after)
    if present and present in on_disk:
        other = set(_lines(on_disk.replace(present, absent)))
        before, after = (other, here) if is_made else (here, other)
        added, removed = (added | after) - before, (removed | before) - after
    added, removed = (added, removed - here) if is_made else (added - here, removed)
    commented = {_COMMENT.split(one)[0] for one in added}
    return LineMarks(_hashed(key, file, added), _hashed(key, file, removed - commented))


def _hashed(key: bytes, file: str, lines: Iterable[str]) -> frozenset[int]:
    texts = (f"{file}\n{line}".encode(errors="replace") for line in lines)
    return frozenset(int.from_bytes(hashlib.blake2b(text, key=key, digest_size=6).digest()) for text in texts)


def _may_be_marked(files: Collection[str], transcript: Transcript) -> set[str]:
    """Returns the project's files that are neither ignored by git nor made for secrets. In doubt, it returns none."""
    inside = (one for one in files if not os.path.isabs(one) and ".." not in Path(one).parts)
    wanted = sorted(one for one in inside if one and not (_HOLDS_SECRETS.search(one) or _ODD_NAME.search(one)))
    top = next((Path(one) for one in (transcript.top, transcript.checkout) if os.path.isdir(one)), None)
    if top is None:
        return set()
    allowed = set(wanted)
    for at in range(0, len(wanted), FILES_AT_ONCE) if (top / ".git").exists() else ():
        allowed -= _ignored(top, wanted[at : at + FILES_AT_ONCE])
    return allowed


def _ignored(top: Path, files: Sequence[str]) -> set[str]:
    asked = ("-c", "core.quotePath=false", "check-ignore", "--no-index", "--", *files)
    try:
        return set(git.read(top, *asked, seconds=git.BACKGROUND_SECONDS, whoever_owns_it=True).split("\n"))
    except git.Failed as failure:
        if failure.status == 1 or not files[1:]:
            return set() if failure.status == 1 else set(files)
        # One path that git refuses, such as one behind a link, must not cost the others their marks.
        return {one for file in files for one in _ignored(top, [file])}
    except git.TooSlow:
        return set(files)
