from backstory.text.clean import clean
from backstory.text.passages import passages


def test_code_stays_with_the_sentence_that_introduces_it():
    text = "a " * 35 + "\n\nRegister it first:\n\n```ts\nmountRawRoutes(app);\n```"

    assert passages(text, 100)[1].startswith("Register it first:\n\n```ts")


def test_talk_about_our_tag_is_kept_and_the_block_is_not():
    text = "Why does <backstory_memories> show? <backstory_memories>\nold\n</backstory_memories>Thanks"

    assert clean(text) == "Why does <backstory_memories> show? Thanks"


def test_terminal_codes_cannot_hide_a_secret_or_reach_a_terminal():
    assert clean("\x1b[1mPASSWORD\x1b[0m=abc\x07\x00") == "PASSWORD=[redacted]"
