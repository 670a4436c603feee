"""What must be where, and what must not. It knows only words, and what each user has said and agreed to."""

from dataclasses import dataclass, field


@dataclass
class Text:
    """One wording of a turn, a note or a rule."""

    owner: str
    kind: str  # "turn", "lesson" (a turn that states one), "note" or "rule".
    talk: object = None  # The conversation in whose transcript it is.
    state: str = "alive"  # Or "forgotten", "erased" (for good), "edited", "paused" or "left" (with its bank).
    before: str | None = None  # The word of the wording that it replaced.


@dataclass
class Ledger:
    """Of one member."""

    here: set[str] = field(default_factory=set)  # Their own words that must be in their memory.
    read: set[str] = field(default_factory=set)  # Those that a transcript gives back after a restore.
    theirs: set[str] = field(default_factory=set)  # A teammate's words that have arrived, and must stay.
    hidden: set[str] = field(default_factory=set)  # A teammate's that they forgot.
    quoting: set[str] = field(default_factory=set)  # Words of lessons that must be rules, in those words.
    dismissed: set[str] = field(default_factory=set)
    may_send: set[str] = field(default_factory=set)
    must_send: set[str] = field(default_factory=set)
    delivered: set[str] = field(default_factory=set)
    shares: str | None = None  # "whole" or "distilled".
    lineage: tuple = ()  # The server and the times that its bank was emptied, as they last agreed to send to it.
    is_paused: bool = False
    has_emptied: bool = False  # Their bank, which gets their teammate's earlier words back only with `connect`.

    def goes(self, text):
        """Whether a text of this kind is sent under the present terms."""
        return self.shares == "whole" or (self.shares == "distilled" and text.kind != "turn")

    def knows(self, lineage):
        return self.lineage[:1] == lineage[:1] and set(lineage) <= set(self.lineage)


class Model:
    def __init__(self, names):
        self.texts, self.of = {}, {name: Ledger() for name in names}
        self.lineage = ("the first server",)
        self.team_must_lose = set()  # Once their owner has been in step with the server.
        self.brought_back = set()  # The team was told to erase these, and gets them again only with a push.
        self.beside = {}  # A word whose memory was edited, and the word that the edit put beside it.

    def may_vanish(self, present):
        """A teammate must erase these, or the wording that holds them, before they can have them again."""
        return self.brought_back | {word for word, new in self.beside.items() if self.latest(new) not in present}

    def new_word(self):
        number = len(self.texts)
        return "zq" + "".join("bcdfghjklm"[int(digit)] for digit in f"{number:07}") + "x"

    def say(self, word, text, *, is_read=True):
        self.texts[word], ledger = text, self.of[text.owner]
        if text.talk and ledger.is_paused:
            text.state = "paused"
            return
        if ledger.goes(text):
            ledger.may_send.add(word)
            ledger.must_send.update([word] * is_read)
        if is_read:
            self.store(word)

    def store(self, word):
        text, ledger = self.texts[word], self.of[self.texts[word].owner]
        if text.state == "alive":
            ledger.here.add(word)
            ledger.read.update([word] * bool(text.talk))

    def end(self, word, state):
        text, ledger = self.texts[word], self.of[self.texts[word].owner]
        text.state = state
        for words in (ledger.here, ledger.read, ledger.must_send, ledger.quoting):
            words.discard(word)
        if state != "left":
            self.team_must_lose.add(word)
            ledger.may_send.discard(word)
            for other in self.of.values():
                other.theirs.discard(word)

    def reword(self, old, new):
        text, ledger = self.texts[old], self.of[self.texts[old].owner]
        self.texts[new] = Text(text.owner, text.kind, before=old)
        for words in (ledger.here, ledger.may_send, ledger.must_send, ledger.delivered, ledger.quoting):
            words.update([new] * (old in words))
        ledger.dismissed.update([new] * (old in ledger.dismissed))
        for other in self.of.values():
            other.hidden.update([new] * (old in other.hidden))
        self.end(old, "edited")

    def latest(self, word):
        """The wording that has taken this one's place, or itself."""
        heir = next((new for new, text in self.texts.items() if text.before == word), None)
        return self.latest(heir) if heir else word

    def own(self, name, *states):
        return {word for word, text in self.texts.items() if text.owner == name and text.state in states}
