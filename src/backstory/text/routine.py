"""Tells a prompt that only moves the work along: an acknowledgement, a choice among options, or a git chore."""

import difflib
import re
from functools import cache

from backstory.text import cues
from backstory.text.terms import telling_terms, terms

LONGEST = 240
# A chore may name a thing or two besides.
OTHER_TERMS, PARTLY, MOSTLY = 0.25, 0.5, 0.75
_CHORES = """commit push pull merge pr mr request branch feature master main create open make run rerun review round
test lint format build changelog readme md update change release bump version patch minor major publish tag fix apply
implement address option plan approve start rebase squash amend checkout git github gh worktree clean cleanup delete
local remote origin add stage message check ci step first second third last item issue latest new ensure use file edit
necessary recommend suggest suggestion rest remaining everything retry resume finish undo revert save another left two
three four five top bottom recent take"""
_PLAIN_GIT = """commit push pull change git file stage add message branch main master origin remote local everything
open create make pr mr request new merge checkout latest"""
# Yes, no, thanks, good, please, go on and do it, in the languages that most programmers write.
_ASSENT = """ja und está jawohl nein danke dank vielen schön gut sehr super prima passt genau klar bitte weiter mach
machen das es so alles los geht perfekt fertig gerne sieht aus oui non merci beaucoup bien très parfait d'accord
daccord vas-y allez-y continuez ça ca marche va c'est bon fais-le plaît s'il te vous sí si gracias muchas vale bueno
muy perfecto dale adelante sigue continúa hazlo por favor listo claro de acuerdo sim não obrigado obrigada muito ótimo
beleza pode seguir continuar certo valeu tá bom grazie mille bene perfetto vai avanti procedi pure fallo nee bedankt
je wel goed ga door verder tack takk tak nej bra fortsätt kiitos kyllä joo jatka dzięki dziękuję dobrze dalej proszę
nie díky děkuji ano pokračuj evet hayır tamam teşekkürler teşekkür ederim devam et igen köszönöm terima kasih ya
lanjut lanjutkan oke cảm ơn vâng được tiếp tục да нет спасибо хорошо отлично ок давай продолжай дальше делай
пожалуйста готово так дякую добре далі ναι ευχαριστώ נכון כן תודה نعم شكرا شكراً حسنا تمام استمر بله ممنون हाँ हां ठीक
है धन्यवाद शुक्रिया"""
_UNSPACED_ASSENT = re.compile(
    "好的?|是的?|对的?|對|行|嗯|可以|没问题|沒問題|谢谢你?|謝謝你?|多谢|继续|繼續|请|請|吧|了|很|就这样|明白|收到|提交|推送|一下|代码|辛苦"
    "|はい|いいえ|うん|ありがとう|どうも|ございま(?:す|した)|お願い|おねがい|します|しました|続けて|続き|進めて|ください|了解|です|それで"
    "|いい|大丈夫|コミット|プッシュ|して|ね|を|네|예|응|감사|고마워|고맙습니다|합니다|좋아|계속|진행|커밋|해|주세요|줘|요|ครับ|ค่ะ|ขอบคุณ|ใช่|ได้|ต่อ|เลย"
)
_BORROWED_CHORE = re.compile(r"^(?:ge)?(?:commit|push|merge)[a-z]{1,4}$|комм?ит|пуш|мерж")
_OFTEN_MISTYPED = ("commit", "push", "continu", "proceed")
_COMMAND = re.compile(r"(?<!\S)/[\w:-]+$")
_NUMBERED = re.compile(r"v?\d+|\w")
_POINTS_AT_AN_ITEM = re.compile(
    r"""(?ix)\b(?: (?:options?|items?|points?|steps?|fix|do|address|numbers?|findings?|suggestions?|approach|go\ with)
        \ \#?(?:\d\d?|[b-d])\b(?![.:/-]\w)
        (?=\W*$|\W*[,.!&-]|\ (?:and|then|first|too|please|for|is|seems|looks)\b)
    | the\ (?:first|second|third|last|other|former|latter)\ (?:one|two|option)s?\b )"""
)


def is_routine(prompt: str, *, has_begun: bool) -> bool:
    """Tells whether a prompt is routine. Before a conversation begins, one telling word may point to an earlier one."""
    if len(prompt) > LONGEST:
        return False
    # A command that is run in the midst of some work has its own instructions, and its name is no subject.
    prompt = _COMMAND.sub("", prompt) if has_begun else prompt
    if (
        cues.asks_for_information(prompt)
        or cues.recalls_the_past(prompt)
        or (not has_begun and cues.is_question(prompt))
    ):
        return False
    if has_begun and _POINTS_AT_AN_ITEM.search(prompt):
        return True  # In an older list, the same number is another thing.
    said = [term for term in telling_terms(_UNSPACED_ASSENT.sub(" ", prompt)) if not _NUMBERED.fullmatch(term)]
    other = [term for term in said if term not in _everyday() and not _BORROWED_CHORE.search(term)]
    if len(said) <= 3:
        other = [term for term in other if not difflib.get_close_matches(term, _OFTEN_MISTYPED, 1, 0.85)]
    # No list has every form of every language's thanks, so a word beside one is let pass.
    is_foreign_assent = len(other) == 1 and len(said) <= 3 and not _foreign_assent().isdisjoint(said)
    return is_foreign_assent or len(other) <= OTHER_TERMS * len(said) * has_begun


def needs_nothing(prompt: str, *, has_begun: bool) -> bool:
    """Tells whether a prompt gets no memory. A first one that names a chore may need to know how that is done here."""
    return is_routine(prompt, has_begun=has_begun) and (has_begun or len(_chores_in(prompt)) < 2)


def names_a_chore(prompt: str) -> bool:
    return len(prompt) <= LONGEST and len(_chores_in(prompt)) > 1 and share_of_chores(prompt) >= PARTLY


def _chores_in(prompt: str) -> set[str]:
    found = set(telling_terms(prompt)).intersection(terms(_CHORES))
    return found if found.difference(terms(_PLAIN_GIT)) else set()


def subject(prompt: str) -> str:
    """Strips the chores from a prompt that is mostly chores: "fix the top items from the audit" gives "audit"."""
    if len(prompt) > LONGEST or share_of_chores(prompt) < MOSTLY or cues.asks_for_information(prompt):
        return prompt
    return " ".join(word for word in prompt.split() if not _everyday().issuperset(telling_terms(word))) or prompt


def share_of_chores(prompt: str) -> float:
    said = telling_terms(prompt[: 4 * LONGEST])
    return sum(term in _everyday() for term in said) / max(len(said), 1)


@cache
def _everyday() -> frozenset[str]:
    return frozenset([*terms(f"{_CHORES} {_ASSENT} changelog.md readme.md prs"), *cues.SMALL_TALK])


@cache
def _foreign_assent() -> frozenset[str]:
    return frozenset(
        terms("danke merci gracias obrigado obrigada grazie bedankt tack takk kiitos dziękuję спасибо дякую")
    )
