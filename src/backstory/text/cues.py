"""What the wording of an English text says about its role in a conversation."""

import re

from backstory.text.terms import telling_terms, terms

# In a question about the past, these name no topic.
RECAP_TERMS = frozenset(
    terms(
        "work change happen remind recap summary summarise summarize standup leave left last time session "
        "catch list give tell need thing stuff anything finish ship main end sort roughly around"
    )
)


_SMALL_TALK = frozenset(
    terms(
        """continue proceed go ahead carry keep next try stop wait hold look sound seems good great fine nice cool
        perfect awesome excellent lovely brilliant right correct exactly true agreed lgtm ship work make sense
        fair enough lot bit cheers thx ty ta pls plz nope nah yup alright k kk hm hmm ah oh wow oops haha lol
        sorry morning afternoon evening night bye goodbye later see brb back sec well appreciate really totally
        thing everything still already one welcome worry y n"""
    )
)


def _any_of(phrases: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{phrases})\b", re.VERBOSE)


_CHANGE = _any_of(
    r"""^no[,.]\ use | no\ longer | any\ ?more | from\ now\ on | in\ favou?r\ of | never\ mind
    | switch(?:ed|ing)? | replac(?:e[ds]?|ing) | revers(?:e[ds]|ing) | revert(?:ed|ing)? | supersed\w+
    | (?:mov|migrat)(?:e|ed|ing)\ (?:\S+\ ){0,4}?(?:to|off|away|from) | changed?\ (?:\S+\ ){0,4}?to
    | dropp(?:ed|ing) | remov(?:ed|ing) | deleted | (?:is|are)\ gone | retired | abandon\w* | scrap(?:ped)? | ditch\w*
    | deprecated | obsolete | rip(?:ped)?\ (?:\w+\ )?out | roll(?:ed|ing)?\ back | back(?:ed)?\ (?:to|out) | undo\w*
    | g[ai]ve\ up | stop(?:ped)?\ using | used\ to | correction"""
)
_HINT_OF_CHANGE = _any_of(
    r"now | actually | instead | rather\ than | chang(?:ed|ing) | previous(?:ly)? | the\ old | drop"
)
_OUTCOME = _any_of(
    r"""fix(?:ed)? | added | implemented | changed | switched | removed | replaced | moved | upgraded | updated
    | reversing | reverted | decided | pinned | merged | shipped | released | done | now | cause | because
    | must | has\ to | never | always | instead | still | remains? | left | next | blocked"""
)
_STANDING = _any_of(r"never | always | ever | don'?t | do\ not | must | only | from\ now\ on | stop | prefer | no")
_LOOKS_BACK = _any_of(
    r"""(?:did|have|had|were|was)(?:n'?t)?\ (?:we|i|you|u)
    | (?:we|i|you)(?:'ve|\ have|\ were|\ was)?\ (?:\w+ed|did|do|done|made|left|
      found|hit|had|got|built|wrote|ran|broke|set|\w+ing)
    | happened | changed | (?:got|was|were)\ (?:\w+ed|left|done) | got\ done | went\ (?:on|wrong|in) | broke
    | recap | summar\w+ | catch\ me\ up | remind\ me | stand-?up"""
)
_ASKS = _any_of(r"what | whats | which | where | why | how | anything | recap | summar\w+ | catch | remind | list")
_QUESTION = _any_of(
    r"""(?:\w+\ ){0,1}(?:what'?s? | which | where | when | why | who(?:se|m)? | how)
    | did | does | do\ (?:we|i|you|both) | is | are | was | were | has | have | would"""
)
_TEXTBOOK = _any_of(r"""explain(?!\ (?:the|why|what)\b) | difference\ between | what(?:'?s|\ is)\ an? | in\ general""")
_OURS = _any_of(r"we | our | us | my | myself | here | this | again")
_TROUBLE = re.compile(r"error|exception|fatal|panic|fail|denied|refused|cannot|not found|undefined")
_IN_THE_PRESENT = _any_of(r"(?:how|why|when)\ (?:do|does|can|should)")
_WARNING = _any_of(
    r"""must(?:n'?t)? | never | always | do\ not | don'?t | should(?:n'?t|\ not) | ha(?:s|ve)\ to | careful | beware
    | watch\ out | gotcha | pitfall | caveat | on\ purpose | deliberate(?:ly)? | intentional(?:ly)? | otherwise | unless
    | decided | decision | chose | because | is\ generated | breaks | silently"""
)
_NEXT_STEP = _any_of(
    r"""next(?:\ step|\ up|:|,|\ is|\ i|\ we)\W* | remain(?:s|ing) | still\ (?:needs?|to|has\ to|have\ to|open) | to-?do
    | not\ (?:yet|done)
    | (?:haven'?t|hasn'?t|didn'?t)\ .{0,60}(?:yet|today) | left\ to | follow-?up | tomorrow | ^next"""
)
_GIVING_UP = _any_of(r"still\ fail\w* | (?:could\ ?n[o']t|unable\ to)\ (?:fix|find|solve) | not\ sure | no\ idea")
_LAST_TIME = _any_of(r"(?:leave|left)\ off | last\ (?:time|session) | where\ (?:were\ we|was\ i)")
_REFERS_BACK = _any_of(
    r"same | likewise | similarly | too | also | as\ well | it | that | those | these | them | (?:what|how)\ about"
)


def announces_change(text: str) -> bool:
    return _CHANGE.search(text.lower()) is not None


def hints_at_change(text: str) -> bool:
    return _HINT_OF_CHANGE.search(text.lower()) is not None


def outcome_words(text: str) -> int:
    return len(set(_OUTCOME.findall(text.lower())))


def sounds_like_a_rule(text: str) -> bool:
    return _STANDING.search(text.lower()) is not None


def is_question(prompt: str) -> bool:
    return _QUESTION.match(prompt.lower()) is not None


def asks_about_the_past(prompt: str) -> bool:
    return bool(_ASKS.search(prompt.lower()) and _LOOKS_BACK.search(prompt.lower()))


def asks_about_last_time(prompt: str) -> bool:
    return _LAST_TIME.search(prompt.lower()) is not None


def refers_back(prompt: str) -> bool:
    return _REFERS_BACK.search(prompt.lower()) is not None or prompt.lower().startswith(("and ", "now "))


def asks_when(prompt: str) -> bool:
    return prompt.lower().startswith(("when", "how long"))


def is_small_talk(text: str) -> bool:
    """Unless it asks something: "what's next?" has no more words than "ok, next"."""
    return len(text) < 100 and not _ASKS.search(text.lower()) and _SMALL_TALK.issuperset(telling_terms(text))


def asks_in_general(prompt: str) -> bool:
    """As one would ask a textbook, with no word of the asker's own things."""
    return bool(_TEXTBOOK.search(prompt.lower())) and not speaks_of_us(prompt)


def speaks_of_us(prompt: str) -> bool:
    return _OURS.search(prompt.lower()) is not None


def wants_an_answer(text: str) -> bool:
    """A question or a report of trouble, which alone is of no use to anyone."""
    return "?" in text or is_question(text) or reports_trouble(text)


def reports_trouble(text: str) -> bool:
    return _TROUBLE.search(text.lower()) is not None


def asks_how_things_are(prompt: str) -> bool:
    """A date in such a question belongs to its subject, and does not say when the answer was given."""
    return _IN_THE_PRESENT.match(prompt.lower()) is not None


def marks_a_turn(text: str) -> bool:
    return announces_change(text) or hints_at_change(text) or text.lower().startswith(("no,", "no.", "nope"))


def warns(text: str) -> bool:
    """Of a pitfall, or a decision and its reason."""
    return _WARNING.search(text.lower()) is not None


def names_a_next_step(text: str) -> bool:
    return _NEXT_STEP.search(text.lower()) is not None


def gives_up(text: str) -> bool:
    return _GIVING_UP.search(text.lower()) is not None
