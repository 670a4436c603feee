"""`backstory rule`."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from backstory.capture.checkout import inspect
from backstory.cli import common
from backstory.cli.common import AsJson, BankOption, Yes, client
from backstory.core.errors import BackstoryError
from backstory.core.guidance import Rule
from backstory.core.listings import Erased
from backstory.core.records import SHORT_ID
from backstory.hosts import settings_file
from backstory.hosts.base import InstructionFile
from backstory.hosts.instructions import Instructions
from backstory.hosts.known import host_named
from backstory.text import shell

app = typer.Typer(help="Standing instructions, and the lessons that could become some.", no_args_is_help=True)
RuleId = Annotated[str, typer.Argument(metavar="ID", help="A rule's or a lesson's id.")]
Command = Annotated[str | None, typer.Option(help="Show it when the agent runs this, such as 'npm install'.")]
Pattern = Annotated[str | None, typer.Option(help="Show it when the agent opens a file that matches this pattern.")]
Deny = Annotated[bool, typer.Option("--deny", help="Refuse that command, or a change to those files.")]
Personal = Annotated[bool, typer.Option("--personal", help="For every project.")]
COMMANDS_READ, DRAFTED, OTHERS_SHOWN = 2000, 8, 2
_WORTH_LISTING = (
    "test",
    "build",
    "lint",
    "check",
    "format",
    "fmt",
    "dev",
    "start",
    "pytest",
    "ruff",
    "mypy",
    "make",
    "tsc",
)


def _banks(bank: str | None) -> tuple[str, ...]:
    scope = common.scope(bank)
    return (*scope.own, scope.personal)


@app.command("list")
def list_rules(bank: BankOption = None, as_json: AsJson = False) -> None:
    """List what agents are told to follow, and then the suggestions."""
    rules = client().rules_and_lessons(_banks(bank))
    empty = "No rules or lessons yet. `backstory rule add TEXT` adds a rule."
    common.show(as_json, {"items": list(map(_json, rules))}, "\n".join(map(_line, rules)) or empty)


@app.command()
def review(bank: BankOption = None) -> None:
    """Go through the suggestions, and keep or dismiss each with one key."""
    waiting = [one for one in client().rules_and_lessons(_banks(bank)) if one.is_a_suggestion]
    if waiting and not sys.stdin.isatty():
        raise BackstoryError("There is no terminal to ask in. Use `backstory rule confirm` and `rule remove`.")
    kept = 0
    for place, one in enumerate(waiting, 1):
        if not any(one.id in known.ids for known in client().lessons(_banks(bank))):
            continue  # An earlier answer has settled it too.
        print(f"\n{_line(one)}\n({place} of {len(waiting)}) y: keep, e: reword, n: dismiss, q: quit, other keys: skip")
        sys.stdout.flush()
        match typer.getchar().lower():
            case "y":
                kept += client().confirm_rule(_banks(bank), one.id).confirmed
            case "e":
                kept += client().edit_rule(_banks(bank), one.id, typer.prompt("The rule", default=one.text)).confirmed
            case "n":
                client().remove_rule(_banks(bank), one.id)
            case "q":
                break
    print(f"\nKept {common.count(kept, 'rule')}." if waiting else "No suggestions are waiting.")


@app.command()
def add(
    text: str,
    command: Command = None,
    path: Pattern = None,
    deny: Deny = False,
    personal: Personal = False,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Add a rule. Without a command or path, it is shown at the start of every conversation."""
    scope = common.scope(None)
    rule = client().add_rule(scope.personal if personal else bank or common.own_bank(scope), text, command, path, deny)
    common.show(as_json, _json(rule), _line(rule))


@app.command()
def confirm(
    rule_id: RuleId,
    command: Command = None,
    path: Pattern = None,
    deny: Deny = False,
    personal: Personal = False,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Make a lesson a rule, or change what a rule is tied to."""
    into = common.scope(None).personal if personal else None
    rule = client().confirm_rule(_banks(bank), rule_id, command, path, deny, into)
    common.show(as_json, _json(rule), _line(rule))


@app.command()
def edit(rule_id: RuleId, text: str, bank: BankOption = None, as_json: AsJson = False) -> None:
    """Reword a rule. Editing a lesson turns it into a rule."""
    rule = client().edit_rule(_banks(bank), rule_id, text)
    _name_damaged_files()
    common.show(as_json, _json(rule), _line(rule))


@app.command()
def remove(rule_id: RuleId, bank: BankOption = None, as_json: AsJson = False) -> None:
    """Remove a rule, or dismiss a lesson. What you said stays a memory."""
    rule = client().remove_rule(_banks(bank), rule_id)
    _name_damaged_files()
    common.show(as_json, _json(rule), f"Removed: {rule.text}")


@app.command()
def promote(
    rule_id: RuleId,
    to: Annotated[Literal["CLAUDE.md", "AGENTS.md"], typer.Option(help="The file to write to.")] = "CLAUDE.md",
    user: Annotated[bool, typer.Option("--user", help="Your own file, not the project's.")] = False,
    path: Annotated[str | None, typer.Option(help="Only for files that match: writes to .claude/rules/.")] = None,
    yes: Yes = False,
) -> None:
    """Write a lesson or a rule into an instruction file, after showing the change."""
    rule = client().rule(_banks(None), rule_id)
    file = (
        host_named("claude-code" if to == "CLAUDE.md" else "codex").own_instructions()
        if user
        else inspect(Path(common.folder())).top / to
    )
    if path := path or (rule.path if to == "CLAUDE.md" else None):
        if to != "CLAUDE.md":
            raise BackstoryError("AGENTS.md has no way to tie a rule to a path. Leave out --path or --to.")
        file = file.parent / ("rules" if user else ".claude/rules") / f"{rule.short_id}.md"
        _write(file, f"---\npaths:\n  - {json.dumps(path)}\n---\n\n- {rule.wording}\n", yes)
    elif Instructions([InstructionFile(file)]).say(rule.text):
        print(f"{file} says that already.")
    else:
        before = settings_file.read(file) or ""
        end = "\r\n" if "\r\n" in before else "\n"
        in_a_list = not before.strip() or before.strip().rpartition("\n")[2].startswith(("- ", "* "))
        gap = ("" if before.endswith("\n") or not before else end) + ("" if in_a_list else end)
        _write(file, f"{before}{gap}- {rule.wording}{end}", yes)


@app.command()
def init(yes: Yes = False) -> None:
    """Draft a short CLAUDE.md from your rules, lessons and usual commands, where there is none."""
    top = inspect(Path(common.folder())).top
    if existing := [file for file in (top / "CLAUDE.md", top / ".claude/CLAUDE.md") if file.exists()]:
        raise BackstoryError(f"{existing[0]} exists. `backstory rule promote ID` adds to it.")
    ran = client().commands_run(common.folder(), COMMANDS_READ)
    usual = Counter(
        " ".join(words)
        for command in ran
        for words in shell.commands(command)
        if len(words) <= 4 and words[0] != "test" and set(words) & set(_WORTH_LISTING)
    )
    sections = {
        "Commands": [f"`{command}`" for command, _ in usual.most_common(DRAFTED)],
        # The personal bank's rules are the user's own, and this file is shared.
        "Rules": [
            f"`{rule.path}`: {rule.text}" if rule.path else rule.wording
            for rule in client().rules_and_lessons(common.scope(None).own)
            if rule.in_force
        ][:DRAFTED],
    }
    blank = ["<!-- None is known yet. -->"]
    body = [
        "\n".join([f"## {title}", "", *([f"- {item}" for item in items] or blank)]) for title, items in sections.items()
    ]
    _write(top / "CLAUDE.md", "\n\n".join([f"# {top.name}", *body]) + "\n", yes)


def _name_damaged_files() -> None:
    for remark in Erased(set_aside=client().status().set_aside).remarks:
        common.note(remark)


def _write(file: Path, text: str, yes: bool) -> None:
    change = settings_file.Change(path=file, before=settings_file.read(file), after=text)
    print(f"This changes {file.resolve()}\n{change.diff()}", flush=True)
    common.confirm("Make this change?", yes)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()  # This gives it the usual permissions, which `apply` keeps.
    change.apply()


def _json(rule: Rule) -> dict[str, object]:
    evidence = [
        {"id": one.id, "document": one.document, "said_at": one.said_at.isoformat(), "text": one.text}
        for one in rule.evidence
    ]
    shown = {name: getattr(rule, name) for name in Rule.__slots__ if name not in ("sources", "ids", "replaces", "said")}
    return shown | {
        "in_force": rule.in_force,
        "sentences": list(dict.fromkeys(text for *_, text in rule.said)),
        "when": "",
        "created_at": rule.created_at.isoformat(),
        "edited_at": rule.edited_at and rule.edited_at.isoformat(),
        "evidence": evidence,
    }


def _line(rule: Rule) -> str:
    trigger = " or ".join(f"`{one}`" for one in (rule.command, rule.path) if one)
    learned = {"stated": "said in", "repeated": "asked for in", "mistake": "the agent's mistake in"}[rule.kind]
    times = f"{learned} {common.count(rule.conversations, 'conversation')}"
    about = [
        "a suggestion, not in force" * rule.is_a_suggestion,
        "marked as not helpful in `backstory ui`, so not in force" * bool(rule.unhelpful),
        "a model's guess" * rule.is_a_guess,
        "saved by an agent" * (rule.is_saved and not rule.is_plain),
        "rule" if rule.confirmed else times if rule.conversations else "rule, not confirmed",
        trigger and f"{'shown at' if not rule.deny else 'denies' if rule.confirmed else 'would deny'} {trigger}",
        rule.amended_by and f"partly replaced by {rule.amended_by[:SHORT_ID]}",
        rule.author and f"by {rule.author}",
        rule.bank,
    ]
    confirm = f"backstory rule confirm {rule.short_id}"
    lines = [
        f"{rule.short_id}  {rule.wording if rule.in_force else rule.text}",
        *[f"and: {text}" for text in rule.other_sentences[:OTHERS_SHOWN]],
        "; ".join(filter(None, about)),
        ", ".join(f"{one.said_at.astimezone():%Y-%m-%d} [{one.short_id}]" for one in rule.evidence[:3]),
        f"Also said in {', '.join(rule.also_in)}. For every project: {confirm} --personal" * bool(rule.also_in),
        f"So that it never runs again: {confirm} --deny" * rule.can_deny,
    ]
    return "\n          ".join(filter(None, lines))
