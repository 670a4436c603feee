"""The user's own `claude` or `codex` as a model. Each runs in an empty folder, with no shell, hooks or transcript."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from backstory import hook
from backstory.models.llm.calls import Call, Endpoint, ModelError, Reply, Unavailable, too_slow

PROGRAMS = {"claude-code": "claude", "codex": "codex"}
# The starts of the variables that say how each logs in. The daemon has none of them.
_LOGINS = {
    "claude-code": (
        *("ANTHROPIC_", "CLAUDE_CODE_USE_", "CLAUDE_CODE_SKIP_", "CLAUDE_CODE_OAUTH_", "CLAUDE_CODE_CLIENT_", "AWS_"),
        *("AZURE_", "CLOUD_ML_REGION", "VERTEX_", "GOOGLE_APPLICATION_", "GOOGLE_CLOUD_", "GCLOUD_", "NODE_EXTRA_CA"),
    ),
    "codex": ("OPENAI_", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_", "AZURE_OPENAI_"),
}
_NOT_LOGGED_IN = re.compile(r"(?i)\b40[13]\b|\b(?:log(?:ged)?|sign(?:ed)?) ?in\b|authenticat|unauthori[sz]ed|api.key")
_REFUSED = re.compile(r"(?i)invalid.(?:json.)?schema|text\.format|input_schema")
_CODEX_FEATURES = """shell_tool unified_exec hooks apps plugins multi_agent multi_agent_v2 view_image image_generation
browser_use
computer_use goals sleep_tool tool_suggest shell_snapshot daemon_auto_start unbounded_connection_retries memories"""
_CODEX_SETTINGS = (
    'web_search="disabled"',
    "project_doc_max_bytes=0",
    "notify=[]",
    'model_reasoning_effort="low"',
    "agents.enabled=false",
    "skills.include_instructions=false",
    "include_permissions_instructions=false",
)


def login_variables(provider: str) -> dict[str, str]:
    """Returns the variables of this process by which the provider's program logs in."""
    own = (
        {one.get("env_key") for one in _codex_settings().get("model_providers", {}).values()}
        if provider == "codex"
        else ()
    )
    return {
        name: value for name, value in os.environ.items() if name.startswith(_LOGINS.get(provider, ())) or name in own
    }


def ask(to: Endpoint, call: Call, login: Mapping[str, str]) -> Reply:
    with tempfile.TemporaryDirectory() as empty:
        return (_codex if to.provider == "codex" else _claude)(to, call, login, Path(empty))


def _claude(to: Endpoint, call: Call, login: Mapping[str, str], folder: Path) -> Reply:
    command = ["-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--disable-slash-commands"]
    command += ["--no-session-persistence", f"--model={to.model}", "--system-prompt", call.instructions]
    command += ["--output-format", "json", "--json-schema", json.dumps(call.schema)]
    # Without the first, an `@path` in the text makes the client send that file. The queue does the retrying.
    variables = dict.fromkeys(("CLAUDE_CODE_DISABLE_ATTACHMENTS", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"), "1")
    variables |= {"CLAUDE_CODE_MAX_RETRIES": "0", "ANTHROPIC_BASE_URL": to.url, "ANTHROPIC_API_KEY": to.key}
    output, errors = _run(to, command, call.text, login, variables, folder)
    reply: Any = json.loads(output) if output else {"is_error": True, "result": errors}
    if reply.get("is_error") and not str(reply.get("subtype")).startswith("error_max"):
        raise _no_answer(to, str(reply.get("result") or reply.get("errors")))
    used = reply.get("usage", {})
    read = sum(int(count) for name, count in used.items() if name.endswith("input_tokens"))
    # The client reports success also when the model never gave its answer.
    answer = json.dumps(reply["structured_output"]) if "structured_output" in reply else ""
    return Reply(answer, read, int(used.get("output_tokens", 0)))


def _codex(to: Endpoint, call: Call, login: Mapping[str, str], folder: Path) -> Reply:
    settings = [*_CODEX_SETTINGS, *(f"features.{name}=false" for name in _CODEX_FEATURES.split())]
    settings += [f"mcp_servers.{name}.enabled=false" for name in _codex_settings().get("mcp_servers", {})]
    settings += [
        f"model_instructions_file={json.dumps(str(folder / 'instructions.md'))}",
        "include_environment_context=false",
    ]
    if to.url:
        url = json.dumps(to.url + "/v1" * (to.url.count("/") == 2))
        chosen = f'{{name="chosen", base_url={url}, request_max_retries=0, stream_max_retries=0'
        settings += [
            'model_provider="chosen"',
            f"""model_providers.chosen={chosen}{', env_key="CODEX_API_KEY"' * bool(to.key)}}}""",
        ]
    command = ["exec", "--ephemeral", "--skip-git-repo-check", "--ignore-rules", "--sandbox=read-only", "--json"]
    command += ["--output-schema=schema.json", f"--model={to.model}"]
    (folder / "schema.json").write_text(json.dumps(call.schema), encoding="utf-8")
    (folder / "instructions.md").write_text(call.instructions, encoding="utf-8")
    command += [*(word for one in settings for word in ("-c", one)), "-"]
    output, errors = _run(to, command, call.text, login, {"CODEX_API_KEY": to.key}, folder)
    events = [json.loads(line) for line in output.split("\n") if line.startswith("{")]
    if not events or events[-1]["type"] != "turn.completed":
        raise _no_answer(to, json.dumps(events[-1].get("error") or events[-1]) if events else errors[-200:])
    said = [one["item"]["text"] for one in events if one.get("item", {}).get("type") == "agent_message"]
    used = events[-1]["usage"]
    return Reply("".join(said[-1:]), int(used["input_tokens"]), int(used["output_tokens"]))


def _codex_settings() -> dict[str, Any]:
    with suppress(OSError, ValueError):
        path = Path(os.environ.get("CODEX_HOME") or "~/.codex", "config.toml").expanduser()
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    return {}


def _run(
    to: Endpoint,
    arguments: Sequence[str],
    text: str,
    login: Mapping[str, str],
    variables: Mapping[str, str],
    folder: Path,
) -> tuple[str, str]:
    """Runs the provider's program, and returns its output and its errors."""
    from backstory.core import network

    if not (program := shutil.which(PROGRAMS[to.provider])):
        raise Unavailable(
            f"`{PROGRAMS[to.provider]}` is not on the PATH that `backstory setup` recorded. Run that again."
        )
    environment = {
        **os.environ,
        **login,
        **{name: value for name, value in variables.items() if value},
        hook.INTERNAL: "1",
    }
    environment = network.environment_for(to.url or environment.get("ANTHROPIC_BASE_URL", ""), environment)
    try:
        done = subprocess.run(
            [program, *arguments],
            input=text.encode(),
            capture_output=True,
            cwd=folder,
            env=environment,
            timeout=to.seconds,
        )
    except subprocess.TimeoutExpired:
        raise too_slow() from None
    return done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")


def _no_answer(to: Endpoint, said: str) -> ModelError:
    what = f"`{PROGRAMS[to.provider]}` could not answer ({to.safe(said)})."
    if _NOT_LOGGED_IN.search(said):
        return Unavailable(f"{what} Log in to it, then run `backstory doctor`.")
    if _REFUSED.search(said):
        return ModelError(f"{what} The request was refused. Check `llm.model`, and any schema that you gave.")
    return Unavailable(f"{what} Backstory will try again, and `backstory doctor` tries now.")
