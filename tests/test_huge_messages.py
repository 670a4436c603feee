"""A huge message costs bounded work, loses no secret where it is cut, and holds up no other conversation."""

import hashlib
import threading
from contextlib import closing

import pytest

from backstory.capture import follower
from backstory.core.records import Turn
from backstory.core.scheduler import Scheduler
from backstory.hosts import actions
from backstory.memory import screening
from backstory.storage import redacting
from backstory.text import known_secrets, typed
from backstory.text.clean import clean_ends
from backstory.text.known_secrets import KnownSecrets
from backstory.text.redact import MARGIN, MARK, abridged, redact, removal, secrets_in

VALUE = "k3x9" + "m2q7z8w1"


def counting(monkeypatch, owner, name):
    """Collects the length of the last argument of each call."""
    sizes, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **more: sizes.append(len(given[-1])) or original(*given, **more))
    return sizes


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (["ab " * 10_000 + "end"], "ab " * 20_000),
        ([f"abc{number:05}x" for number in range(2000)], "abc99999x " * 2000),
        ([f"abc {number} " + "ab " * number for number in range(20, 300)], "abc " * 10_000),
    ],
    ids=["one long", "many", "many lengths"],
)
def test_looking_for_known_secrets_is_linear(monkeypatch, values, text):
    known = KnownSecrets("talk", KnownSecrets("talk", values=values).marks)
    hashed = counting(monkeypatch, hashlib, "blake2b")

    assert known.masked(text) == text
    assert sum(hashed) < 200 * len(text)
    assert known.masked(f"so {values[-1]}.") == f"so {MARK}."


def test_the_mark_that_an_earlier_release_made_of_a_long_value_still_holds():
    value = "abc " * 200 + "end"
    digest = hashlib.blake2b(f"talk\n{value}".encode(), digest_size=4).hexdigest()

    assert KnownSecrets("talk", [f"38:{len(value)}:{digest}"]).masked(f"so {value}.") == f"so {MARK}."


def test_text_that_needs_too_many_comparisons_is_taken_for_secret(monkeypatch):
    monkeypatch.setattr(known_secrets, "MOST_COMPARISONS", 100)
    known = KnownSecrets("talk", KnownSecrets("talk", values=[VALUE]).marks)

    assert VALUE not in known.masked("k3x9aaaaaaaa " * 100 + VALUE)


def test_only_the_ends_of_a_huge_text_are_redacted(monkeypatch):
    read = counting(monkeypatch, removal, "_found")

    assert clean_ends(f"first {'word ' * 1_000_000} PASSWORD={VALUE}", 1000).endswith(f"PASSWORD={MARK}")
    assert sum(read) < 1_000_000


def test_no_cut_lets_a_part_of_a_secret_through():
    filler = "." * (2 * MARGIN)
    for shift in range(70, 105):
        secret = f" PASSWORD={VALUE} "
        kept = redact(abridged("." * shift + secret + filler * 2 + secret + "." * shift, 200))

        assert VALUE[:3] not in kept and VALUE[-3:] not in kept


def test_the_last_rows_of_a_huge_table_keep_their_heading():
    assert VALUE not in redact(abridged("user,password\n" + f"ada,{VALUE}\n" * 5000, 1000))


def test_a_private_part_that_opens_in_the_middle_of_a_huge_output_hides_its_end():
    output = "error\n" * 50_000 + "<private>" + "my diagnosis\n" * 50_000

    assert "diagnosis" not in actions.shell_call("make", output, "call", None, failed=True)[0].turn.text


def test_a_secret_is_learned_from_the_middle_of_a_huge_text(monkeypatch):
    monkeypatch.setattr(removal, "LONGEST_READ_WHOLE", 1000)

    assert secrets_in("word " * 100_000 + f"PASSWORD={VALUE} " + "word " * 100_000) == {VALUE}


def test_a_huge_private_block_is_redacted_where_it_recurs(local_engine):
    block = "ab " * 740_000 + "end"
    turns = [Turn(speaker="assistant", text=f"You said {block}.")]

    screened = local_engine.screening.screen("b", "c", turns, from_an_agent=True, unstored=[f"<private>{block}"])

    assert [row["text"] for row in screened.drafts[0].rows] == [f"You said {MARK}."]


def test_long_own_words_are_split_into_sentences_once(monkeypatch):
    own = " ".join(f"This is sentence {number}." for number in range(3000))
    split = counting(monkeypatch, typed, "sentences")

    places = typed.places_of(own, [own[:38], *["Pasted. This is sentence 7."] * 100])

    assert places[:2] == [None, "8-27"] and sum(split) < 2 * len(own)


def test_a_slow_look_does_not_hold_up_another_transcript(monkeypatch):
    monkeypatch.setattr(follower, "SLOW_SECONDS", 0.01)
    other_is_read = threading.Event()

    with closing(Scheduler()) as scheduler:
        looks = follower.Follower(
            scheduler, lambda path: other_is_read.wait(30) if path == "huge" else other_is_read.set()
        )
        looks.expect("huge")
        looks.expect("other")

        assert other_is_read.wait(10)


def test_a_secret_in_many_stored_passages_is_masked_in_several_transactions(local_engine, monkeypatch):
    monkeypatch.setattr(screening, "_PER_TRANSACTION", 2)
    turns = [Turn(speaker="user", text=f"Try {number} of {VALUE}") for number in range(5)]
    local_engine.retain("b", turns, document="talk")
    passes, in_document = [], redacting.in_document
    monkeypatch.setattr(redacting, "in_document", lambda *given: passes.append(1) or in_document(*given))

    local_engine.retain("b", [Turn(speaker="user", text=f"PASSWORD={VALUE}")], document="talk")

    assert len(passes) > 2 and not any(VALUE in one.text for one in local_engine.list_memories("b").items)


def test_the_end_of_a_piped_output_is_not_cut_inside_a_secret():
    output = "<private>" + "FAILED my diagnosis\n" * 2000 + "</private>\n1 failed in 0.1s"

    [said] = actions.shell_call("pytest | tail -n 9999", output, "call", None)

    assert said.turn.kind == "failure" and "diagnosis" not in said.turn.text
