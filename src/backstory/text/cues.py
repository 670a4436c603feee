"""What the wording of an English text says about its role in a conversation."""

import re
from functools import lru_cache

from backstory.text.sentences import sentences
from backstory.text.terms import telling_terms, terms

# In a question about the past, these name no topic.
RECAP_TERMS = frozenset(
    terms(
        "work change happen remind recap summary summarise summarize standup leave left last time session "
        "catch list give tell need thing stuff anything finish ship main end sort roughly around"
    )
)


SMALL_TALK = frozenset(
    terms(
        """continue proceed go ahead carry keep next try stop wait hold look sound seems good great fine nice cool
        perfect awesome excellent lovely brilliant right correct exactly true agreed lgtm ship work make sense
        fair enough lot bit cheers thx ty ta pls plz nope nah yup alright k kk hm hmm ah oh wow oops haha lol
        sorry morning afternoon evening night bye goodbye later see brb back sec well appreciate really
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
_ASKS_FOR_INFORMATION = re.compile(
    r"(?:^|[.,!?] +)\W*(?:\w+ )?(?:wh(?:at'?s?|ich|ere|en|y|o)|how|did(?:n'?t)? we|explain|remind)\b"
)
_SUMMARISE = _any_of(r"list | (?:\w+\ ){0,3}(?:summari[sz]e | recap | (?:tell|show|give|walk)\ me)")
_WHENEVER = re.compile(r"when (?!(?:did|do|does|was|were|is|are|have|has|should|will|can)\b)")
_QUESTION = _any_of(
    r"""(?:\w+\ ){0,1}(?:what'?s? | which | where | when | why | who(?:se|m)? | how)
    | did | does | do\ (?:we|i|you|both) | is | are | was | were | has | have | would"""
)
_TROUBLE = re.compile(r"error|exception|fatal|panic|fail|denied|refused|cannot|not found|undefined")
_IN_THE_PRESENT = _any_of(r"(?:how|why|when)\ (?:do|does|can|should)")
_WARNING = _any_of(
    r"""must(?:n'?t)? | never | always | do\ not | don'?t | should(?:n'?t|\ not) | ha(?:s|ve)\ to | careful | beware
    | watch\ out | gotcha | pitfall | caveat | on\ purpose | deliberate(?:ly)? | intentional(?:ly)? | otherwise | unless
    | decided | decision | chose | because | is\ generated | breaks | silently"""
)
_CAUSE = _any_of(r"caused? | the\ (?:problem|issue|bug|fix|reason)(?:\ was|\ is|\b(?=:)) | turned\ out | so\ that")
_FIX = _any_of(r"fix(?:e[sd])? | bug | cure[sd]? | workaround | crash\w* | hang(?:s|ing)? | slow | broken? | because")
_NEXT_STEP = re.compile(
    r"""^\W*(?:(?:the\ )?next(?:\ steps?|\ up)?(?:\ is|\ are|\ i|\ we|[:,]) | remaining(?:\ \w+)?: | to-?do:
    | follow-?ups?: | what'?s\ (?:left|next):) | \bstill\ (?:needs?|to\ do|ha(?:s|ve)\ to)\b | \bleft\ to\ do\b""",
    re.VERBOSE,
)
_HANDING_IN = _any_of(r"commit | push | (?:open|create)\ (?:a|the)\ (?:pr|pull)")
_OFFER = _any_of(r"want\ me | shall\ (?:i|we) | should\ (?:i|we) | like\ me | ready\ (?:to|for) | go\ ahead | proceed")
_DECISION = _any_of(r"should | which\ (?!would|of\ these|area|direction)")
_ASSENT = _any_of(r"(?:(?:ok|okay|great|good)\W+)?(?:ye[sp] | yeah | sure | go\ ahead | do\ it | approved | proceed)")
_HEDGE = re.compile(r"\?|n't\b|\b(?:no|not|nope|never|but|dont|stop|wait|skip|later|nein|non|nie|nej|нет)\b|不|いいえ")
_WORK_DONE = _any_of(
    r"^\W*done | successfully | (?:is|are|been|i(?:'ve)?)\ (?:now\ )?(?:implemented|fixed|applied|in\ place|merged)"
)
_OBJECTION = _any_of(
    r"""^(?:no | nope | nein | non | нет | wait | but | hmm+) | actually | instead | wrong | incorrect | revert | undo
    | should(?:n'?t|\ not) | not\ (?:right|true|correct|what) | (?:do|does|did)(?:n'?t|\ not)\ (?:want|work|need)
    | still"""
)
_CALLING_OFF = _any_of(
    r"""(?:skip|drop|forget|scrap|leave|revert|undo|abandon|cancel)\ (?:it|that|this|the\ (?:whole|idea)) | never\ ?mind
    | take\ (?:it|that)\ (?:back\ )?out | let'?s\ not | not\ worth | (?:don'?t|do\ not)\ (?:bother|do\ (?:it|that))"""
)
_GIVING_UP = _any_of(
    r"""still\ fail\w* | (?:could\ ?n[o']t|can'?t|cannot|unable\ to)[ ]
      (?:fix|find|solve|get|make|reproduce|go\ on|continue|finish)
    | not\ sure | no\ idea | (?:have|need)\ to\ stop | stopping\ here | i'?m\ (?:stuck|blocked) | giv(?:e|ing)\ up"""
)
_RECALLS = _any_of(
    r"""(?:did|have|had)(?:n'?t)\ (?:we|i|you) | ^(?:did|have|had)\ (?:we|i) | (?:is|are|came)\ back | remember | recall
    | (?:we|you|i)\ (?:discussed|decided|tried|agreed|mentioned|suggested|recommended) | so\ far | over\ time
    | (?:earlier|previous|past|other|across|our)\ (?:\w+\ )?(?:conversations?|sessions?|chats?|discussions?)
    | history\ of"""
)
_SECOND_THOUGHTS = re.compile(
    r"(?:^|[.!?] +)(?=(?:Actually|Wait|But wait|On second thought|On reflection)\b)", re.MULTILINE
)
_ASIDE = re.compile(r"^`?★[^\n]*─\S*\n.*?^`?─+`?$", re.MULTILINE | re.DOTALL)
_COURTESY = _any_of(
    r"""anything\ else | any\ (?:other|questions|of\ these\ (?:next\ )?steps) | what\ would\ you\ like
    | how\ can\ i | what'?s\ next"""
)
_ASKS_FOR_HABITS = _any_of(
    r"""(?:what|which|list|show)\b.{0,40}\b(?:
      (?:i|you|we|agent)\ (?:keep|keeps|always|often|repeatedly|usually|constantly)\ (?:\w+\ )?
        (?:correct|ask|tell|repeat|remind|forget|wrong|mak|get)\w*
      | (?:my|our)\ (?:\w+\ )?(?:preferences|habits|corrections) | (?:recurring|repeated)\ (?:mistakes|requests))"""
)
_PREFERENCE = _any_of(r"prefer\w* | lessons? | habits? | rules? | conventions? | standing | lasting | from\ now\ on")
_MENDING = _any_of(
    r"fix\w* | address | tackle | resolve | apply | implement | patch | clean | (?:start|work)\ (?:with|on)"
)
_STAND_UP = _any_of(
    r"""(?:my|a|the|today'?s|our)\ (?:daily\ |weekly\ )?(?:stand-?\ ?up|status\ (?:update|report))
    (?!\ (?:bot|feature|page|app))|^stand-?up"""
)
_STILL_OPEN = re.compile(
    r"(?:(?:ok|so|and),? )?"
    r"(?:what(?:'s| is| was| did (?:we|i) leave| do (?:we|i) (?:still )?have)|(?:is )?anything|any)"
    r"(?: still| left)? (?:open|unfinished|outstanding|pending|left to do|loose ends|open (?:items|questions))"
    r"(?: here| in this project| from .{3,20}| (?:this|last) week)?"
)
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


@lru_cache(maxsize=500)  # One recall scores its candidates up to three times.
def sounds_like_a_rule(text: str) -> bool:
    return _STANDING.search(text.lower()) is not None


def is_question(prompt: str) -> bool:
    return _QUESTION.match(prompt.lower()) is not None


def asks_about_the_past(prompt: str) -> bool:
    return bool(_ASKS.search(prompt.lower()) and _LOOKS_BACK.search(prompt.lower()))


def recalls_the_past(prompt: str) -> bool:
    """Tells whether a prompt refers to the past, as "why did we", "didn't we fix this" and "it is back" do."""
    asked = (one for one in sentences(prompt) if is_a_question(one))
    return any(map(asks_about_the_past, asked)) or _RECALLS.search(prompt.lower()) is not None


def asks_about_last_time(prompt: str) -> bool:
    return _LAST_TIME.search(prompt.lower()) is not None


def asks_for_habits(prompt: str) -> bool:
    return len(prompt) < 120 and _ASKS_FOR_HABITS.search(prompt.lower()) is not None


def asks_for_a_stand_up(prompt: str) -> bool:
    return len(prompt) < 120 and _STAND_UP.search(prompt.lower()) is not None


def asks_what_is_open(prompt: str) -> bool:
    return _STILL_OPEN.fullmatch(prompt.lower().strip(" ?.!")) is not None


def speaks_of_a_preference(note: str) -> bool:
    return _PREFERENCE.search(note.lower()) is not None


def refers_back(prompt: str) -> bool:
    return _REFERS_BACK.search(prompt.lower()) is not None or prompt.lower().startswith(("and ", "now "))


def is_small_talk(text: str) -> bool:
    """Tells whether a text is small talk. A question never is, though "what's next?" is as short as "ok, next"."""
    return len(text) < 100 and not _ASKS.search(text.lower()) and SMALL_TALK.issuperset(telling_terms(text))


def wants_an_answer(text: str) -> bool:
    """Tells whether a text is a question or a report of trouble, which is of no use without its answer."""
    return "?" in text or is_question(text) or reports_trouble(text)


def reports_trouble(text: str) -> bool:
    return _TROUBLE.search(text.lower()) is not None


def asks_how_things_are(prompt: str) -> bool:
    """Tells whether a prompt asks about the present. A date in it is then its subject, not the answer's date."""
    return _IN_THE_PRESENT.match(prompt.lower()) is not None


def marks_a_turn(text: str) -> bool:
    return announces_change(text) or hints_at_change(text) or text.lower().startswith(("no,", "no.", "nope"))


def warns(text: str) -> bool:
    """Tells whether a text warns of a pitfall, or gives a decision and its reason."""
    return _WARNING.search(text.lower()) is not None


def gives_a_cause(text: str) -> bool:
    return _CAUSE.search(text.lower()) is not None


def speaks_of_a_fix(text: str) -> bool:
    return _FIX.search(text.lower()) is not None or gives_a_cause(text) or reports_trouble(text[:300])


def names_a_next_step(text: str) -> bool:
    return _NEXT_STEP.search(text.lower()) is not None


def offers(question: str) -> bool:
    """Tells whether a question offers to do something. An offer to commit does not count: the work is done."""
    return _OFFER.search(question.lower()) is not None and not _HANDING_IN.search(question.lower())


def awaits_a_decision(question: str) -> bool:
    """Tells a closing question that holds work up from one that only offers more."""
    lowered = question.lower()
    is_needed = _DECISION.match(lowered) or (offers(question) and re.search(r"\b(?:fix|address|resolve)\b", lowered))
    return bool(is_needed) and not _HANDING_IN.search(lowered)


def offers_to_fix(question: str) -> bool:
    return _MENDING.search(question.lower()) is not None


def is_a_courtesy(question: str) -> bool:
    return _COURTESY.search(question.lower()) is not None


def after_second_thoughts(reply: str) -> str:
    """Returns a reply from its last second thoughts on, without asides. What is left out may have been taken back."""
    return _SECOND_THOUGHTS.split(_ASIDE.sub("", reply).strip() or reply)[-1]


def assents(text: str) -> bool:
    return _ASSENT.match(text.lower()) is not None


def hedges(text: str) -> bool:
    """Tells whether a text holds something back, so that it is no plain yes."""
    return _HEDGE.search(text.lower()) is not None


def reports_work_done(reply: str) -> bool:
    return _WORK_DONE.search(reply[:200].lower()) is not None


def objects(request: str) -> bool:
    """Tells whether a request objects to what the agent just did or said."""
    return _OBJECTION.search(request[:200].lower()) is not None


def calls_it_off(request: str) -> bool:
    return _CALLING_OFF.search(request.lower()) is not None


def may_be_a_verdict(request: str) -> bool:
    return any(test(request) for test in (objects, marks_a_turn, hedges, refers_back, assents, calls_it_off))


def gives_up(text: str) -> bool:
    return _GIVING_UP.search(text.lower()) is not None


def is_a_question(prompt: str) -> bool:
    """Tells whether a prompt is a real question, and not a polite order such as "can you add a test?"."""
    return asks_for_information(prompt) or is_question(prompt) or _SUMMARISE.match(prompt.lower()) is not None


def opens_with_a_question(prompt: str) -> bool:
    """Tells a prompt that only wants to know something from one that describes work and then asks about it."""
    first = "".join(sentences(prompt[:500].lower())[:1])
    return (asks_for_information(first) or _SUMMARISE.match(first) is not None) and not _WHENEVER.match(first)


def asks_for_information(prompt: str) -> bool:
    return _ASKS_FOR_INFORMATION.search(prompt.lower()) is not None


_DECIDES = re.compile(
    r"\b(?:not?|never|instead|only|but|without|rather|because|since|so|skip|drop\w*|remov\w+|revert\w*|keep"
    r"|should|must|decid\w+|defer\w*)\b|n't\b"
)
_NOT_PROSE = re.compile(r"[^\w ]|[\d_]")


def sounds_decisive(text: str) -> float:
    """Scores from 0 to 1 how much a text sounds like a limit, a refusal or a reason."""
    return min(len(_DECIDES.findall(text.lower())), 3) / 3


def share_of_prose(text: str) -> float:
    return 1 - len(_NOT_PROSE.findall(text)) / max(len(text), 1)
