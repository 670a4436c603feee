"""Finds sentences that may be standing preferences in what a user typed. `orders.py` tells which need no judge."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from backstory.text import cues
from backstory.text.software_words import is_about_making_software
from backstory.text.terms import telling_terms, terms
from backstory.text.typed import typed_lines

SHORTEST, LONGEST, MOST = 8, 260, 8


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.VERBOSE)


# An order's verb is told by its place and its ending. These stand in that place too, and are no order.
_NO_VERB = r"""mind | again | before | the | an? | th(?:is|at|ese|ose|ere|ey) | it'?s? | i | on | in | at | to | with
    | and | or | when | after | so | same | true | false | null | empty | zero | seen | heard | been | had | got(?:ten)?
    | saw | knew | thought | did | done | was | were | went | made | took | ran | wrote | said | told | found | came
    | gave | meant | happy | good | great | nice | get(?!\ my) | seem | know | see | remember\ (?:that|how|what)
    | feel | worry | hesitate | forget(?!\ to) | (?:run|end)\ (?:out|into|up)"""
VERB = rf"(?:ever\ |just\ )?(?!(?:{_NO_VERB})\b|\w+[^e]ed\b(?<!embed)|\w+[^sua]s\b|\w{{3,}}ing\b)[`\w-]+"
_START = r"""(?:^|[,;:]\ |\ [-–—]\ |\b(?:also|please|pls|plz|just|no|nope|ok|btw|fyi|remember(?:\ to)?|you\ to
    |(?:make|be)\ sure(?:\ to|\ that)?|ensure(?:\ that)?|habit\ to)\ |(?:^|[,;]\ |\boh\ )(?:and|but)[ ]
    |\bso\ (?=never|always)|\bmind\ (?:that\ )?)"""
_AGENT = r"(?:we|you|u|ai|agents?|claude|codex|cursor|gemini|copilot)"
_MUST = r"(?:should|must|need\ to|needs\ to|have\ to|has\ to|are\ to)"
_WE = rf"(?:(?:we|you|u)\ (?:{_MUST}\ )?)?"
_NOT = r"(?:do\ not|don'?t)"
# Each of these says by itself that it holds for good.
_FOR_GOOD = rf"""{_START}{_WE}(?:never|al+ways|alwasy|neve|nevr|{_NOT}\ ever)\ {VERB}
    | ,\ (?:always|(?:not\ )?ever|every\ time|period)\W*$
    | \b{_AGENT}\ (?:{_MUST}\ (?:never|always)|(?:always|never)\ {_MUST}|(?:shouldn'?t|must\ not)\ ever)\b
    | \b(?:rule|convention|policy|in\ general|reminder|remember|next\ time|future\ reference):
    | \b(?:make\ it\ a\ habit\ to|the\ habit\ of|rule\ of\ thumb|henceforth|when\ in\ doubt|the\ way\ we\ do
      |team\ agreed)\b
    | \bfrom\ now\ on\W*$ | \bwe\ (?:prefer|{_NOT}\ allow)\b | \bi\ expect\ (?:every|all)\b | \bfor\ good,
    | ^for\ future\ reference | \bwe(?:'ve)?\ standardi[sz]ed\ on
    | \b(?:our|the\ team'?s?|house|my|the(?=\ convention))\ (?:\w+\ )?(?:convention|style|standard|policy|rule
      |preference)s?\ .{{0,25}}
      \b(?:is|are)\b
    | \b(?:that'?s|it'?s|this\ is)\ (?:a\ |our\ |the\ )?(?:standing|team|house|hard|company)\ (?:rule|policy|convention)
    | \b(?:if|should)\ you\ ever\b | ^no\ \w.*\bever\W*$ | ^no\ \w+\ \w+.*\ anywhere\b | \bnever\ go(?:es)?\ in\b
    | \b(?:avoid|{_NOT})\b.*\b(?:as\ much\ as|wherever|whenever)\ possible | ^when(?:ever)?\ i\ (?:say|ask)\b"""
_TASTE = r"""\bi(?:\ \w+ly)?\ (?:never|always|don'?t\ ever)\ want\b | \bi'd\ rather\ you\ (?:always|never)
    | \bi(?:'d|\ would|\ always|\ much|\ \w+ly)*\ prefer\ (?!the\b|th[aieo]\w+|it\b(?!\ when)|option|yours?\b|an?\b)
    | \b(?:hate|dislike|can'?t\ stand|like|love|annoys\ me|bugs\ me|drives\ me\ \w+)\ (?:it\ )?when\ (?:you|u)\b"""
_SAID_BEFORE = rf"""\bi(?:'ve|\ have)?\ (?:already\ )?(?:told|asked|said|mentioned)\ (?:you\ |u\ )?(?:this\ )?
      (?:before|already|\w+\ times|twice|never)
    | \bhow\ many\ times\ (?:do|have|must)\ i | \bi\ keep\ (?:telling|reminding|asking)\ (?:you|u)
    | \b(?:\w+th|second|third)\ time\ (?:you|i'?ve|i\ have|i'?m) | \bfor\ the\ (?:\w+th|third|last)\ time[,:]
    | \b(?:as|like)\ i(?:'ve)?\ said\ (?:before|last|yesterday) | \bonce\ again,?\ you | ^again\ with\ the\b
    | \bwe(?:'ve)?\ (?:went|been)\ over\ this
    | \b(?:you|u)(?:'ve)?\ (?:keep\ \w+ing|always\ (?:forget|miss|skip)
      |(?:\w+ed|forgot|left|didn'?t|put|wrote)\ .*\bagain\b)
    | {_START}(?:stop|quit)\ (?!\w*thing)\w+ing\ (?!on\ th|and\b|for\ a|th(?:is|at)\b)"""
_STANDING = _pattern(f"{_FOR_GOOD}|{_TASTE}|{_SAID_BEFORE}")
FROM_NOW_ON = (
    r"(?:from\ (?:now|here)\ on|(?:going|moving)\ forward|as\ a\ (?:general\ )?rule|in\ (?:the\ )?future(?!\ \w+s\b))"
)
# What follows is an order, where "the invoice shows" would be news.
_FROM_THEN_ON = _pattern(
    rf"""{_START}(?:{FROM_NOW_ON}|in\ general|next\ time|for\ future\ reference)\b,?
      \ (?!(?:the|it|th\w+|in|is|i\ (?:might|may|will|want\ to)|i'd\ like\ to|we\ (?:can|could|may))\b|i'll|we'll)
    | \b(?:whenever|(?:every|each|any)\ ?time)\ (?:you|u)(?:'re\ about)?\ (?!are|can|get\ a|have\ (?:a\ mo|time)
      |like|want)"""
)
# An order holds only with a word that widens it, or as the correction of a choice.
_ORDER = _pattern(
    rf"""{_START}(?:{_NOT}|only|avoid|use|no|keep|prefer|refrain|(?:make|be)\ sure|ensure|please|remember)\b
    | \byou\ to\b
    | (?<!so\ )\b(?:we|you|u)\ (?:{_MUST}|{_NOT}|only|use)\b | \bi\ (?:{_NOT}\ want|want(?!\ to))\b"""
)
_HERE = r"""(?:(?:in|for|across|throughout)\ (?:this|our|my|any|every|all(?:\ of)?(?:\ my|\ our)?)
    \ (?:(?:mono)?repo|project|code\ ?base|team)\w* | around\ here)"""
_WIDE = _pattern(
    rf"""\b(?:{FROM_NOW_ON}|{_HERE}|anywhere|ever|(?:every|each)\ (?:single\ )?time\W*$|no\ exceptions
    | under\ any\ circumstances|permanently|by\ default\b(?=,?\ \w+\ \w+s\b)|(?:anything|everything)\ (?:new|you)
    | (?:after|before)\ (?:any|every|each) | (?:whenever|every\ time)\ (?:an?|we) | all\ new)\b
    | \bwe\ (?:use|{_NOT})\ .*\ here\b | \byou\ to\ .*\bwhenever\b"""
)
# With a word about making software, these speak of all of a kind.
_GENERAL = _pattern(
    rf"""{_START}(?:all|every|any|new)\ (?!the\b|th[eo]se|of\b)(?:(?!this\ (?!repo|proj))\S+\ ){{1,6}}
      (?:{_MUST}|needs?|gets?|go(?:es)?)\b
    | {_START}(?!the\b|th[aieo]\w+|it\b)(?:\S+\ ){{0,2}}\w+s\ (?:{_MUST}\ (?:never|always)|(?:always|never)\ go)\b
    | {_START}we\ (?:{_NOT}|only|must\ not|should\ not|shouldn'?t)\ (?!need|have|want|support)
      {VERB}\b(?!\ th(?:is|at|ese|ose)\b|\ it\b)
    | \bwhen\ (?:you\ (?:\w+\ )(?:an?|any|new|\w+s\b)|\w+ing\ (?!the\b|this\b)).*,\ (?!it\b|the\b|i\b|there)
    | \b(?:before|after|with|in|for)\ (?:every|each|any)\ (?:commit|pr|push|change|edit|release|task)\b
      (?!\ in\b|.*\b(?:i|it|is|are)\b)
    | \b(?:(?:to|for|in|on)\ all\ (?:of\ )?your\ \w+s|(?:every|any|all)\ \w+\ you\ (?:write|add|create|make))\b
    | \b(?:is|are)\ (?:banned|forbidden)\b
    | ^{_HERE},?\ (?!there|the\b|i\b) | \b(?:live|belong|go|follow|use|always\ \w+s)\b.*\b{_HERE}
    | \bwe\ {VERB}\ .*(?:\ here\b|,\ not\ ) | \b(?:here\ always|is\ always\ .*{_HERE})
    | \b(?:convention|rule|practice|standard)s?\ (?:\w+\ ){{0,4}}is\ (?:to|that)\b
    | ^default\ to\b | ^our\ team\ \w+s\b
    | \bi\ (?:{_NOT}\ like|dislike|hate|can'?t\ stand)\ (?!th\w+|it\b|how|what|your?\b)
    | \b(?:start|end|begin|prefix)\ (?:\w+\ ){{1,3}}names\ with
    | \bnames,?\ (?:\w+\ ){{0,2}}(?:start|end|begin)\ (?:them\ )?with"""
)
_OF_CONVENTIONS = _pattern(r"\b(?:conventions?|guidelines?|(?:coding|our|team)\ (?:standards?|style|practices?))\b")
_IN_PARTICULAR = _pattern(r"\b(?:th(?:is|at|ese|ose)\ \w+|now|first|line\ \d+)\b|\w\.\w{1,4}\b")
_LITERAL = _pattern(r"""(?<!\w)['`]([^\s'`]{1,40})['`]""")
_CHOICE = r"(?!the\b|that|this|it\b|an?\ |those|my\ |option)[^\s\d,]\S*"
_CORRECTION = _pattern(
    rf"""^(?:no|nope|wrong)\b[,.!]*\ (?:please\ |we\ )?use\ {_CHOICE}(?!\ \S*\d)(?:\ |$)
    | ^(?:no,?\ )?(?:please\ |we\ )?use\ (?:the\ )?{_CHOICE},?\ (?:not|instead\ of|rather\ than)\ {_CHOICE}\W*$
    | \bwe\ use\ {_CHOICE}.{{0,40}}\b(?:not|instead\ of|rather\ than)\ {_CHOICE}
    | \bwe(?:'re|\ are)\ not\ using\ .{{3,60}},\ we(?:'re|\ are)\ (?:just\ )?using\b
    | ^it'?s\ {_CHOICE}\ here,\ not\ {_CHOICE}
    | ^(?:no,?\ )?{_NOT}\ use\ {_CHOICE},?\ use\ {_CHOICE}
    | ^(?:actually,?\ |let'?s\ |we\ )?switch(?:ed)?\ (?:back\ )?from\ \S+\ to\ \S+"""
)
# As the reason for refusing a call, less is enough.
_REASON = _pattern(rf"{_START}(?:we\ )?(?:{_NOT}\ {VERB}|use|avoid|no)\ (?!th(?:e|is|at|ese|ose)\b|it\b|an?\ |need)\w")
_ONE_OFF = _pattern(
    r"""\b(?:yet|for\ now|right\ now|(?<!starting\ )(?<!from\ )today|tonight
    | this\ (?:time|once|week|sprint)|for\ the\ moment|just\ now|this\ one
    | for\ this\ (?!repo|project|code|team) | in\ this\ (?:pr|case|test|file|function|one|commit|change|session)
    | until\ then|(?<!you\ )might|maybe|perhaps)\b"""
)
_POINTS_BACK = _pattern(r"\b(?:do\ (?:that|this|it)|like\ that|doing\ (?:that|this))\b|\bin\ them\W*$")
# Such a sentence says that the one before it holds for good.
_WIDENS = _pattern(
    r"""^(?:every\ (?:single\ )?time|always|(?:please\ )?remember(?:\ th\w+)?|no\ exceptions|not\ .{0,20}\ ever)\W*$
    | ^(?:that|this|it)(?:'s|\ is)?\ (?:how\ (?:we|i)|(?:true|applies|goes)\ (?:for|to)\ (?:all|every))\b
    | \b(?:follow|stick\ (?:to|with))\ th\w+\ (?:\w+\ )?(?:rule|convention)\b"""
)
_SAYS_WHAT_INSTEAD = _pattern(
    r"\binstead\b|^(?:just\ |please\ )?(?:use|open|ask)\b|^(?:but|except|unless|only|that\ goes|this\ applies)\b"
)
_VAGUE = _pattern(
    r"""\b(?:a\ (?:specific|new|certain|particular|few|coding)|some|the\ following|update\ your)\ (?:\w+\ ){0,2}
    (?:convention|style|standard|guideline|rule|practice|instruction|string|prefix|suffix)s?\b[^:]*$"""
)
# A sentence of nothing else announces a rule, and is none.
_ANNOUNCING = """follow new rule convention guideline standard practice style specific instruction naming code coding
want need focus start apply consistent consistency adopt update few couple thing important keep mind make
sure remember note tell told ask already time many change key aspect implement regarding use submission work give
adherence maintain expectation team code codebase"""
_REFUSAL = re.compile(
    r"\b(?:never|not|don'?t|no|stop|avoid|instead of|rather than|over|from(?! now))\b((?: [^\s,;]+){1,9})"
)
_PERMISSION = re.compile(r"\b(?:(?:it'?s|is|are) (?:now )?(?:ok|okay|fine|allowed)|you (?:can|may)|feel free)\b")
_CLAUSE_END = re.compile(r"[,;.] | but ")
_EMPTY = frozenset(
    terms("use always prefer ever repo project codebase future forward actually instead rather stop avoid switch rule")
)


def lessons_in(text: str, *, refuses_a_call: bool = False) -> list[str]:
    return [lesson for line in typed_lines(text) for lesson in _in_line(line, refuses_a_call)][:MOST]


def literals(text: str) -> list[str]:
    """Returns the names that the text quotes."""
    return _LITERAL.findall(text.replace("’", "'").replace("‘", "'").replace('"', "'"))


def _in_line(said: Sequence[str], refuses_a_call: bool) -> Iterator[str]:
    lowered = [sentence.lower().replace("’", "'") for sentence in said]
    leads = ["no, " if before in ("no.", "no!", "nope.") else "" for before in ["", *lowered]]
    unquoted = [re.sub(r'"[^"]* [^"]*"|“[^”]* [^”]*”', '""', words) for words in lowered]
    marked = [_is_marked(lead, words) for lead, words in zip(leads, unquoted, strict=False)]
    announces = [is_marked and not _says_what(words) for is_marked, words in zip(marked, lowered, strict=True)]
    sets_rules = any(announces) or any(map(_OF_CONVENTIONS.search, unquoted))

    def teaches(place: int) -> bool:
        words = unquoted[place]
        if any(map(_WIDENS.search, unquoted[place + 1 : place + 2])) and not _WIDENS.search(words):
            return _may_teach(words)
        if marked[place] or not _may_teach(words):
            says_it = not announces[place] or _POINTS_BACK.search(words)
            return bool(marked[place] and says_it and not _WIDENS.search(words))
        if refuses_a_call and _REASON.search(words):
            return True
        is_an_order = _ORDER.search(words) and _says_what(words)
        is_announced = place and announces[place - 1] and not _IN_PARTICULAR.search(words)
        # Beside a rule, or talk of conventions, an order that names its form is one more.
        is_one_more = (sets_rules or any(marked)) and literals(words) and is_about_making_software(words)
        return bool((is_an_order and is_announced) or (is_one_more and not words.startswith(("this ", "it"))))

    teaching = list(map(teaches, range(len(said))))
    for place in (place for place, does in enumerate(teaching) if does):
        # "Never do that" needs what came before, and what follows may say what to do instead.
        lesson = " ".join(said[max(place - 2, 0) if _POINTS_BACK.search(lowered[place]) else place : place + 1])
        for later in range(place + 1, min(place + 3, len(said))):
            goes_on = _SAYS_WHAT_INSTEAD.search(lowered[later]) and _may_teach(lowered[later])
            if teaching[later] or not goes_on or len(lesson) + len(said[later]) >= LONGEST:
                break
            lesson += f" {said[later]}"
        if SHORTEST <= len(lesson) <= LONGEST and _says_what(lesson):
            yield lesson


def _may_teach(words: str) -> bool:
    is_rhetorical = words.startswith(("how many times", "why do you keep", "when", "do not"))
    is_a_request = re.match(r"(?:can|could|would) you (?:please )?(?:stop|always|never|from now)", words)
    asks = (words.endswith("?") or cues.is_question(words)) and not is_a_request
    return not is_one_off(words) and (not asks or (is_rhetorical and not re.match(r"when.*\?$", words)))


def _is_marked(lead: str, words: str) -> bool:
    words = re.sub(r"^(?:can|could|would) you ", "please ", words) if _may_teach(words) else ""
    if _STANDING.search(words) or _FROM_THEN_ON.search(words) or _CORRECTION.search(lead + words):
        return True
    return bool(
        (_ORDER.search(words) and _WIDE.search(words)) or (_GENERAL.search(words) and is_about_making_software(words))
    )


def _says_what(words: str) -> bool:
    """Tells whether the words state a rule, and do not only announce one. A name at the start does not count."""
    is_vague = _VAGUE.search(words.lower())
    return bool((subject(re.sub(r"^\w+, ", "", words)) - _announcing() and not is_vague) or literals(words))


@cache
def _announcing() -> frozenset[str]:
    return frozenset(terms(_ANNOUNCING))


def is_one_off(text: str) -> bool:
    return _ONE_OFF.search(text.lower()) is not None


def subject(lesson: str) -> frozenset[str]:
    return frozenset(telling_terms(lesson)) - _EMPTY


def refused(lesson: str) -> frozenset[str]:
    """Returns the terms of a lesson's subject that it says no to."""
    clauses = re.sub(r"(\bfrom \S+) to ", r"\1, ", lesson)
    return subject(" ".join(_REFUSAL.findall(clauses.lower().replace("’", "'"))))


def permitted(text: str) -> frozenset[str]:
    """Returns the subject of the clauses that allow something for good."""
    lowered = "" if "?" in text or not _PERMISSION.search(text.lower()) or is_one_off(text) else text.lower()
    return subject(" ".join(clause for clause in _CLAUSE_END.split(lowered) if _PERMISSION.search(clause)))
