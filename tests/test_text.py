import random

from backstory.text.clean import clean
from backstory.text.passages import passages


def test_passages_are_verbatim_bounded_and_lose_nothing():
    randomly = random.Random(7)
    pieces = ["word ", "End. ", "\n", "\n\n", "```py\n", "用户。", "x" * 150, "\t", " " * 120]
    for _ in range(300):
        text = "".join(randomly.choices(pieces, k=randomly.randint(0, 60)))
        cut = passages(text, 100)
        assert all(0 < len(piece) <= 100 and piece in text for piece in cut)
        assert "".join("".join(cut).split()) == "".join(text.split())


def test_code_stays_with_the_sentence_that_introduces_it():
    text = "a " * 35 + "\n\nRegister it first:\n\n```ts\nmountRawRoutes(app);\n```"

    assert passages(text, 100)[1].startswith("Register it first:\n\n```ts")


def test_talk_about_our_tag_is_kept_and_the_block_is_not():
    text = "Why does <backstory_memories> show? <backstory_memories>\nold\n</backstory_memories>Thanks"

    assert clean(text) == "Why does <backstory_memories> show? Thanks"


def test_terminal_codes_cannot_hide_a_secret_or_reach_a_terminal():
    assert clean("\x1b[1mPASSWORD\x1b[0m=abc\x07\x00") == "PASSWORD=[redacted]"
