"""Tells a plain standing order, the one thing that agents follow before anyone has judged it. Doubt means no."""

import re

from backstory.text.lessons import FROM_NOW_ON, VERB, is_one_off
from backstory.text.sentences import sentences, without_bold
from backstory.text.software_words import is_about_making_software

_LEAD_IN = r"""(?:(?:also|and|but|oh|ok|okay|so|now|btw|fyi|no|yes|nope|please|pls|plz|just|first(?:ly)?|second(?:ly)?
    |additionally|finally|lastly|actually|again|important|note|reminder|rule|side\ note|one\ (?:more\ |last\ )?thing
    |remember(?:\ to)?|(?:make|be)\ sure\ to|in\ this\ (?:repo|project|codebase))\b[,:!]?\ )*"""
_TO_YOU = r"(?:(?:i\ (?:want|need|expect)|i'd\ like)\ you\ to\ |(?:we|you)\ (?:should|must)\ )"
_NO_ORDER = r"(?!(?:an?|it|th\w+|in|is|my|our|maybe|(?:i|we|you)\b(?!\ (?:should|must|use))|\w+s(?<!ss))\b)"
_ORDER = re.compile(
    rf"""{_LEAD_IN}(?: {_TO_YOU}?(?:never|always|(?:don'?t|do\ not)\ ever)\ {VERB}
    | (?P<dated>{FROM_NOW_ON}),?\ {_LEAD_IN}(?:{_TO_YOU}|always\ |{_NO_ORDER})\w )""",
    re.VERBOSE,
)
_ADDRESSES = re.compile(r"(?:also|btw|oh|and|one more thing|side note|from now on|going forward)\b")
_CONDUCT = re.compile(
    r"\b(?:me|yourself|ask\w*|answer|reply|respond|explain|apologi[sz]e|(?:in|for) this (?:repo|project))\b"
)
# With any of these in the message, its orders may be for a while, for something else, or someone else's.
_LIMITED = re.compile(
    r"""\b(?:(?:this|the\ current)\ (?:session|conversation|chat|thread|task|run|pr|branch|ticket|exercise|demo)
    | for\ (?:now|today|the\ (?:rest|next|moment|time))|temporar\w+|until\ (?:i|we|further)|while\ (?:i|we)
    | just\ kidding)\b""",
    re.VERBOSE,
)
_NOT_THEIRS = re.compile(
    r"""\b(?:summari[sz]e|translate|proofread|rewrite|rephrase|paraphrase|quot\w+|article|blog|tweet|essay|poem|advice
    |prompts?|(?:chat)?bots?|persona|system\ message|role-?play|template|pretend|imagine|suppose|for\ example
    |says?|said|told|tells|wrote|writes|reads|claims?|thinks|according\ to|agree
    |(?:is|does)\ th(?:at|is)\ (?:true|right|good|a\ good|make|sound)|what\ do(?:es)?\ (?:you\ think|th\w+\ mean)
    |(?:this|these|following)\ (?:text|post|e-?mail|message|page|sentences?|lines?|rules|list|doc\w*))\b
    | ^you\ are\b | ^[<\#/]""",
    re.VERBOSE,
)
_OWN_WORDS = re.compile(r"\b(?:i|we)(?:'ve| have| already)* (?:said|told)\b")


def is_a_plain_order(lesson: str, message: str) -> bool:
    """`message` is the first passage of the message in which the user typed the lesson."""
    text, order = _plain(message), _plain(next(iter(sentences(lesson)), ""))
    before, found, after = re.sub(r"[ \t]+", " ", text).partition(order)
    if not (found and (form := _ORDER.match(order))) or order.endswith(("?", ":", "..", "…")) or is_one_off(order):
        return False
    is_quoted = before.count('"') % 2 or before.count("“") > before.count("”") or before.count("`") % 2
    is_pasted = ("\n" in before and not _ADDRESSES.match(order)) or before.rstrip("\n -*").endswith(":")
    is_all = not (before + after).strip(" \n.!")
    if is_quoted or is_pasted or _LIMITED.search(text) or _NOT_THEIRS.search(_OWN_WORDS.sub("", f"{before} {after}")):
        return False
    # Beside a request, "always show the total" is about the product.
    return bool(is_all or form["dated"] or is_about_making_software(order) or _CONDUCT.search(order))


def _plain(text: str) -> str:
    return without_bold(text).lower().replace("’", "'").strip()
