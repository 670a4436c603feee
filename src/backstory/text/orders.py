"""Tells a plain standing order, the one thing that agents follow before anyone has judged it. Doubt means no."""

import re

from backstory.text.lessons import VERB, is_one_off
from backstory.text.sentences import sentences, without_bold
from backstory.text.software_words import is_about_making_software

FEWEST_WORDS = 3
_LEAD_IN = r"""(?:(?:also|and|but|oh|ok|okay|so|now|btw|fyi|no|yes|nope|please|pls|plz|just|first(?:ly)?|second(?:ly)?
    |additionally|finally|lastly|actually|again|important|note|reminder|rule|side\ note|one\ (?:more\ |last\ )?thing
    |remember(?:\ to)?|(?:make|be)\ sure\ to|in\ this\ (?:repo|project|codebase))\b[,:!]?\ )*"""
_TO_YOU = r"(?:(?:i\ (?:want|need|expect)|i'd\ like)\ you\ to\ |you\ (?:should|must)\ )"
# With its subject left out, a complaint looks like an order: "always hit a timeout".
_NO_ORDER = r"""(?!(?:an?|it|th\w+|in|is|with|my|our|maybe|i|we|you|let'?s|continue|proceed|focus|work\ on|hit|fail|have
    |\w+s(?<!ss))\b)"""
_ORDER = re.compile(
    rf"""{_LEAD_IN}(?P<dated>(?:from\ now\ on,?|(?:going|moving)\ forward,|in\ (?:the\ )?future,)\ {_LEAD_IN})?
    (?: (?:{_TO_YOU}|we\ (?:should|must)\ )?(?P<ever>never|always|(?:don'?t|do\ not)\ ever)\ {_NO_ORDER}{VERB}
    | (?(dated){_TO_YOU}?{_NO_ORDER}\w|(?!)) )""",
    re.VERBOSE,
)
_ADDS = re.compile(r"(?:also|btw|oh|one more thing|side note)\b")
_OF_THE_AGENT = re.compile(r"\b(?:me|my|yourself|(?:in|for) this (?:repo|project))\b")
_CONDUCT = re.compile(r"\b(?:use|ask\w*|answers?|repl(?:y|ies)|respond|explain|apologi[sz]e)\b")
_OF_THE_MOMENT = re.compile(r"\b(?:while|until|till|during|th(?:is|ese|ose)\b(?! (?:repo|project|codebase))|step \d)")
_MUSES = re.compile(r"\b(?:myself|vs|lol|huh|which|will|should we|or (?:always|never))\b|\bbefore,? (?:so|but)\b")
_COMMENTS = re.compile(r"^\W*(?:that|why|lol|no\b|explain|i disagree)|\?")
# The orders that follow describe that thing.
_ASKS_FOR_A_THING = re.compile(r"(?:(?:please|now|can you) )?(?:write|create|make|build|add|generate)(?: me)? an? ")
_PARTICULAR = re.compile(r"\b(?:the|this|it)\b|\d")
_LIMITS = re.compile(r"(?:but|except|unless|only)\b|.*\binstead\b")
# With any of these in the message, its orders may be for a while, for something else, or someone else's.
_LIMITED = re.compile(
    r"""\b(?:(?:this|the\ current)\ (?:session|conversation|chat|thread|task|run|pr|branch|ticket|exercise|demo)
    | for\ (?:now|today|the\ (?:rest|next|moment|time))|temporar\w+|(?:until|while)\ (?:i|we|further)
    | just\ (?:kidding|today|this|for))\b""",
    re.VERBOSE,
)
_NOT_THEIRS = re.compile(
    r"""\b(?:summari[sz]e|translate|proofread|rewrite|rephrase|paraphrase|draft|quot\w+|article|blog|tweet|essay|advice
    |prompts?|(?:chat)?bots?|(?:sub-?)?agents?|assistant|persona|instructions|template|pretend|imagine|suppose|example
    |says?|said|told|tells|wrote|writes|reads|claims?|thinks|according\ to|agree|(?:got|found|saw|read)\ this|slack
    |(?:is|does)\ th(?:at|is)\ (?:true|right|good|a\ good|make|sound)|what\ do(?:es)?\ (?:you|th\w+\ mean)
    |(?:add|put|remove|delete|append|insert|change|fix|review|check|read|write)\ (?:this|these|that\ line)
    |(?:this|these|following)\ (?:text|post|e-?mail|message|page|sentences?|lines?|rules|list|doc\w*))\b
    | ^you\ are\b | ^[<\#/]""",
    re.VERBOSE,
)
_OWN_WORDS = re.compile(r"\b(?:i|we)(?:'ve| have| already)* (?:said|told)\b")
_OPEN_QUOTATION = re.compile(r"""(?<!\w)(?:"[^"]*|“[^”]*|`[^`]*|['‘](?:[^']|(?<=\w)'(?=\w))*)\Z""")


def is_a_plain_order(lesson: str, message: str) -> bool:
    """`message` is the first passage of the message in which the user typed the lesson."""
    order, *rest = sentences(_plain(lesson)) or [""]
    before, _, after = _plain(message).partition(order or "\0")
    form = _ORDER.match(order)
    if not (form and is_the_users_own(lesson, message)) or len(order.split()) < FEWEST_WORDS:
        return False
    if order.endswith(("?", ":", "..", "…")) or is_one_off(order) or _OF_THE_MOMENT.search(order):
        return False
    if any(_PARTICULAR.search(one) and not _LIMITS.match(one) for one in rest):
        return False
    others = [one for one in sentences(before) if not _ORDER.match(one)]
    if "?" in before or _MUSES.search(order) or _COMMENTS.search(after) or any(map(_ASKS_FOR_A_THING.match, others)):
        return False
    if others and "\n" in before and not _ADDS.match(order):
        return False  # It may have been pasted.
    # Beside a request, "always show the total" is about the product.
    is_alone = not (others or [one for one in sentences(after) if one not in rest and not _ORDER.match(one)])
    is_conduct = _CONDUCT.search(order) and (form["dated"] or not others)
    return bool(
        (is_alone and form["ever"]) or is_conduct or is_about_making_software(order) or _OF_THE_AGENT.search(order)
    )


def is_the_users_own(words: str, message: str) -> bool:
    """Tells whether nothing in the message makes these words a quotation, another's, or good only for a while."""
    before, found, after = (text := _plain(message)).partition(next(iter(sentences(_plain(words))), "\0"))
    is_quoted = _OPEN_QUOTATION.search(before) or before.rstrip("\n -*").endswith(":")
    is_anothers = _NOT_THEIRS.search(_OWN_WORDS.sub("", f"{before} {after}"))
    return bool(found) and not (is_quoted or is_anothers or _LIMITED.search(text))


def _plain(text: str) -> str:
    return re.sub(r"[ \t]+", " ", without_bold(text).lower().replace("’", "'")).strip()
