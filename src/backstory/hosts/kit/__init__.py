"""The skill, the slash commands and the scripts. The plugin loads these very files, and `setup` copies them."""

import json
import re
from functools import partial
from pathlib import Path

from backstory.hosts.base import Installation, Target

_HERE = Path(__file__).parent
# A file without this line is the user's own, and is left alone.
MARK = "Written by `backstory setup`. Remove this line to keep your own changes."
_FOR_THE_PLUGIN = re.compile(r"^If the tool is missing.*\n", re.MULTILINE)


def owned(path: Path, content: str, what: str, comment: str = "<!-- {} -->") -> Target:
    """Returns the target for a file that is entirely ours."""
    marked = f"{content.rstrip()}\n\n{comment.format(MARK)}".rstrip() + "\n"
    return Target(path, partial(_replaced, marked), partial(_replaced, ""), what, is_ours=True)


def script(path: Path, host: str, installation: Installation, what: str) -> Target:
    values = (
        f"const HOOK = {json.dumps(installation.hook_words)};\nconst MCP = {json.dumps(installation.mcp_command)};\n"
    )
    parts = ((_HERE / f"scripts/{name}.js").read_text(encoding="utf-8") for name in ("ask", host))
    return owned(path, "\n".join([values, *parts]), what, "// {}")


def skill(folder: Path) -> Target:
    text = (_HERE / "skills/memory/SKILL.md").read_text(encoding="utf-8")
    return owned(folder / "backstory/SKILL.md", text.replace("name: memory", "name: backstory"), "a skill")


def markdown_commands(folder: Path, prefix: str = "backstory/") -> list[Target]:
    return [owned(folder / f"{prefix}{name}.md", text, "slash commands") for name, text in _commands().items()]


def toml_commands(folder: Path) -> list[Target]:
    targets = []
    for name, text in _commands().items():
        _, head, prompt = text.split("---\n", 2)
        values = {"description": head.partition("description: ")[2].partition("\n")[0], "prompt": prompt.strip()}
        content = "\n".join(
            f"{key} = {json.dumps(value.replace('$ARGUMENTS', '{{args}}'))}" for key, value in values.items()
        )
        targets.append(owned(folder / f"backstory/{name}.toml", content, "slash commands", "# {}"))
    return targets


def _commands() -> dict[str, str]:
    paths = sorted(_HERE.glob("commands/*.md"))
    return {path.stem: _FOR_THE_PLUGIN.sub("", path.read_text(encoding="utf-8")) for path in paths}


def _replaced(content: str, present: str) -> str:
    return content if MARK in present or not present else present
