"""What recall finds, and what it brings along. Every bank also holds a project's worth of other talk."""

from datetime import UTC, datetime, timedelta

import pytest

from backstory import Filter, Situation, Turn
from backstory.models.cross_encoder import CrossEncoder
from backstory.text.entities import entities
from benchmarks import sets
from benchmarks.workbench import workbench

NOW = datetime(2027, 6, 16, 12, tzinfo=UTC)  # A Wednesday, long after the projects.
PROJECTS = [sets.read(path) for path in sets.OWN_PROJECTS]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with workbench(tmp_path_factory.mktemp("recall")) as opened:
        for project in PROJECTS:
            opened.stock_project(project)
        yield opened


class Bank:
    def __init__(self, engine, name):
        self.engine, self.name = engine, name

    def told(self, *turns, days_ago=30, **more):
        said = [
            turn if isinstance(turn, Turn) else Turn(speaker=("user", "assistant")[place % 2], text=turn)
            for place, turn in enumerate(turns)
        ]
        self.engine.retain(self.name, said, at=NOW - timedelta(days=days_ago), **more)

    def hits(self, query, *, alone=False, max_tokens=300, previous="", held=(), **options):
        banks = [self.name] if alone else [self.name, "transit"]
        asker = Situation(now=NOW, zone="UTC", previous=previous, held=held)
        return self.engine.recall(banks, query, max_tokens=max_tokens, situation=asker, **options).hits

    def text(self, query, **options):
        return "\n".join(hit.memory.text for hit in self.hits(query, **options))


@pytest.fixture
def bank(bench, request):
    return Bank(bench.engine, f"bank-{abs(hash(request.node.name))}")


def test_the_quality_floor(bench):
    """A little under the figures in docs/benchmarks.md, on the projects that the weights were fitted to."""
    probes = [probe for project in PROJECTS for probe in project["probes"]]
    figures = sets.coding_figures(probes, [text for project in PROJECTS for text in bench.injections(project)])

    assert figures["hit"] >= 0.78 and figures["silent"] >= 0.86 and figures["stale alone"] <= 1, figures


def test_a_question_brings_its_answer(bank):
    bank.told("Which queue does the invoice mailer read from?", "`outbound-low`, since the spring.")

    assert "outbound-low" in bank.text("invoice mailer queue", max_tokens=60)


def test_an_error_brings_its_fix_and_not_the_attempt_that_was_dropped(bank):
    bank.told(
        "Get the linker going",
        Turn(speaker="assistant", kind="failure", text="Failed: make\nld: undefined symbol ZSTD_compressBound"),
        Turn(speaker="assistant", text="Let me try clearing the cache."),
        Turn(speaker="assistant", text="The order of the flags was wrong: they belong after the objects."),
    )

    assert "after the objects" in bank.text("ld: undefined symbol ZSTD_compressBound", gated=True)


@pytest.mark.parametrize("max_tokens", [6, 12, 25, 300])
def test_the_old_never_shows_without_the_new(bank, max_tokens):
    bank.told("We use npm to install packages.", days_ago=60)
    bank.told("Switch to pnpm for packages.", days_ago=5)

    found = bank.text("how do we install packages with npm?", max_tokens=max_tokens)

    assert "pnpm" in found


@pytest.mark.parametrize("prompt", ["do we use npm?", "which package manager do we use?"])
def test_a_switch_that_does_not_name_the_old_tool_is_shown_with_it(bank, prompt):
    bank.told("We use npm", days_ago=60)
    bank.told("switch to pnpm", days_ago=5)

    assert bank.text(prompt, gated=True, alone=True) == "switch to pnpm\nWe use npm"


def test_a_reversal_is_marked_and_hides_the_old_from_one_who_holds_it(bank):
    bank.told("Sessions are stored in Redis with a one-hour expiry.", days_ago=60)
    bank.told("We moved sessions from Redis to Postgres.", days_ago=5)
    new, old = bank.hits("are sessions stored in Redis?", alone=True)

    assert old.revised_by == new.memory.id and "Postgres" in new.memory.text
    assert bank.hits("are sessions stored in Redis?", alone=True, held=(new.memory.fingerprint,)) == ()


def test_near_repeats_show_once_as_last_said(bank):
    bank.told("Always run the linter before you commit to this repository.", days_ago=9)
    bank.told("Please always run the linter before you commit to this repository!", days_ago=2)

    assert [hit.memory.text[:6] for hit in bank.hits("linter before commit", alone=True)] == ["Please"]


def test_a_time_gives_the_outcomes_of_each_conversation_in_it(bank):
    bank.told("The export is slow", "I added an index on `orders.placed_at`, and it takes 2 s now.", days_ago=8)
    bank.told("Logins fail", "Fixed: the cookie lacked its domain.", days_ago=6)
    bank.told("Tidy the footer", "I removed the fax number.", days_ago=1)

    week = bank.text("what did we do last week?", gated=True)

    assert "placed_at" in week and "cookie" in week and "fax" not in week
    assert "fax" in bank.text("what did we do yesterday", gated=True)


def test_a_thing_is_found_by_when_it_happened(bank):
    bank.told("The disk filled up on 3 March.", days_ago=20)
    bank.told("The certificate expired on 9 April.", days_ago=20)

    assert bank.hits("what happened in March?")[0].memory.text.startswith("The disk")


def test_a_log_is_searched_by_the_line_that_tells(bank):
    bank.told("EKEYEXPIRED from the vault agent", "Renew it with `vaultctl renew`.")
    noise = "\n".join(f"INFO step {step} compiled module_{step} in {step * 7} ms" for step in range(2000))

    assert "vaultctl" in bank.text(f"{noise}\nerror: vault agent EKEYEXPIRED\n{noise}", gated=True)


def test_a_follow_up_leans_on_the_previous_turn(bank):
    bank.told("How do CSV exports escape things?", "Every CSV export goes through `quoteCell`, which stops formulas.")

    assert "quoteCell" not in bank.text("do the same for refunds", gated=True)
    assert "quoteCell" in bank.text("do the same for refunds", gated=True, previous="add a CSV export of orders")


def test_the_graph_joins_spellings_and_spreads_over_shared_entities(bank):
    bank.told("The nightly reconciliation is started by `ledger_sync`.")
    bank.told("LedgerSync must hold lock 7.", days_ago=3)

    for number in range(3):
        bank.told(f"The reconciliation report {number} goes to finance nightly.")

    hits = bank.hits("what starts the nightly reconciliation", explain=True, max_tokens=4096, alone=True)
    found = {hit.memory.text: hit for hit in hits}

    assert "graph" in found["LedgerSync must hold lock 7."].found_by


def test_entities_are_found_by_their_form():
    text = "Ran: cargo test\nPAY-142 in src/api/retry.py: TypeError from getUserById, after pnpm add left-pad, says Ada"

    assert set(entities(text).values()) == {
        *("cargo test", "PAY-142", "src/api/retry.py", "TypeError", "getUserById", "left-pad", "Ada")
    }


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize(
    ("memory", "prompt", "unrelated"),
    [
        ("部署之前必须先运行数据库迁移脚本", "数据库迁移脚本在哪里", "今天天气怎么样"),
        ("Сертификаты обновляются скриптом каждую пятницу", "когда обновляются сертификаты", "как приготовить борщ"),
        (
            "Die Rechnungsnummer wird im Zahlungsmodul erzeugt",
            "wo wird die Rechnungsnummer erzeugt?",
            "wie wird das Wetter morgen in München?",
        ),
        ("本番環境のデプロイは金曜日に禁止です", "本番環境にデプロイして", "おすすめの小説を教えてください"),
    ],
)
def test_the_gate_lets_an_exact_match_through_in_any_language(bank, memory, prompt, unrelated, alone):
    bank.told(memory)

    assert memory in bank.text(prompt, gated=True, alone=alone)
    assert bank.text(unrelated, gated=True, alone=alone) == ""


def test_filters_hold_for_escorts_too(bank):
    bank.told("Which port does the admin page use?", "The admin page is on 9443.", tags=["ops"], days_ago=10)
    bank.told("The admin page is no longer on that port.", days_ago=1)

    def found(**where):
        return [hit.memory.text[-6:] for hit in bank.hits("admin page port", where=Filter(**where), alone=True)]

    assert found(types=("experience",)) == [" 9443."]
    assert set(found(tags=("ops",))) == set(found(until=NOW - timedelta(days=5))) == {"e use?", " 9443."}
    assert found(since=NOW - timedelta(days=5)) == [" port."]


@pytest.mark.parametrize("choice", [{"budget": "low"}, {"budget": "high"}, {"reranker": "rrf"}])
def test_every_budget_and_reranker_finds_a_plain_match(bank, choice):
    bank.told("Invoices are numbered by `nextDocNumber`.")

    assert "nextDocNumber" in bank.hits("how are invoices numbered?", **choice)[0].memory.text


def test_the_cross_encoder_scores_as_its_reference_does_and_counts_in_the_ranking(bank):
    texts = ["We release on Tuesdays, after the tests pass.", "The logo is blurry"]
    bank.told(texts[0])

    # What sentence-transformers gives for these pairs.
    assert CrossEncoder().scores("which day do we release?", texts) == pytest.approx([7.358, -11.262], abs=0.01)
    assert bank.hits("which day do we release?", reranker="cross-encoder", explain=True)[0].signals["cross-encoder"] > 2


def test_explain_names_searches_signals_and_stages(world):
    world.run("retain", "Deploys go out on Tuesdays.", "--tag", "ops")

    shown = world.run("recall", "when do deploys go out", "--explain", "--tag", "ops", "--since", "2020-01-01")

    assert all(part in shown for part in ("semantic #1", "keyword #1", "score", "rerank", "Tuesdays"))
    assert world.json("recall", "deploys", "--until", "2020-01-01")["results"] == []
