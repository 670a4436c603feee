"""The optional language model: instructions and a text go in, and JSON of a given shape comes out.

That one call is all we need, and the vendors' libraries would add 150 MB for it.
"""

import email.utils
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from backstory import hook
from backstory.core.errors import BackstoryError
from backstory.core.settings import LlmSettings, Provider
from backstory.text.redact import redact

Json = dict[str, Any]
_FENCED = re.compile(r"\A\s*(?:<think>.*?</think>\s*)?(?:```\w*\s*)?(.*?)(?:```)?\s*\Z", re.DOTALL)
# Models that reason spend output tokens on it.
ROOM_TO_THINK = 4000
LARGEST_REPLY = 2_000_000


@dataclass(frozen=True, slots=True)
class Vendor:
    url: str | None
    model: str | None = None
    key_variable: str | None = None


VENDORS: dict[Provider, Vendor] = {
    "anthropic": Vendor("https://api.anthropic.com", "claude-haiku-4-5", "ANTHROPIC_API_KEY"),
    "openai": Vendor("https://api.openai.com/v1", "gpt-5.4-mini", "OPENAI_API_KEY"),
    "gemini": Vendor("https://generativelanguage.googleapis.com", "gemini-3.5-flash-lite", "GEMINI_API_KEY"),
    "groq": Vendor("https://api.groq.com/openai/v1", "openai/gpt-oss-120b", "GROQ_API_KEY"),
    "ollama": Vendor("http://127.0.0.1:11434/v1"),
    "lmstudio": Vendor("http://127.0.0.1:1234/v1"),
    "openai-compatible": Vendor(None),
    "claude-code": Vendor(None, "haiku"),
}


class ModelError(BackstoryError):
    """The model was reached, perhaps, but gave nothing usable. Another try may do better."""


class Unavailable(ModelError):
    """No request would succeed for now, so it is no job's fault."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    input_tokens: int
    output_tokens: int
    truncated: bool = False

    def parsed(self) -> Any:
        if self.truncated:
            raise ModelError("The model's reply was cut off.")
        try:
            return json.loads(_FENCED.sub(r"\1", self.text))
        except (ValueError, RecursionError):
            raise ModelError("The model's reply was not JSON. A more capable model may help.") from None


class LanguageModel:
    def __init__(self, settings: LlmSettings) -> None:
        assert settings.provider
        self._settings, self._provider, vendor = settings, settings.provider, VENDORS[settings.provider]
        self._model = settings.model or vendor.model or ""
        self._url = (settings.base_url or vendor.url or "").rstrip("/")
        self._key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
        self._lacking = (
            "model" if not self._model
            else "base_url" if not self._url and self._provider != "claude-code"
            else "api_key" if vendor.key_variable and not (self._key or settings.base_url)
            else None
        )  # fmt: skip

    def ask(self, instructions: str, text: str, schema: Json, max_tokens: int) -> Reply:
        if self._lacking:
            raise Unavailable(f"The model cannot be used yet. Run `backstory config set llm.{self._lacking} VALUE`.")
        ways = {"anthropic": self._anthropic, "gemini": self._gemini, "claude-code": self._claude_code}
        try:
            return ways.get(self._provider, self._openai)(instructions, text, schema, max_tokens + ROOM_TO_THINK)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            raise ModelError(f"The reply is not in the format of {self._provider}. Check `llm.base_url`.") from None

    def _openai(self, instructions: str, text: str, schema: Json, max_tokens: int) -> Reply:
        tier, url = self._settings.service_tier, self._url
        if url.count("/") == 2:  # Only a host was given.
            url += "/openai/v1" if self._provider == "groq" else "/v1"
        body = {
            "model": self._model,
            "messages": [{"role": "system", "content": instructions}, {"role": "user", "content": text}],
            "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
            "max_completion_tokens" if self._provider in ("openai", "groq") else "max_tokens": max_tokens,
            **({"service_tier": tier} if tier else {}),
        }
        reply = self._post(f"{url}/chat/completions", {"Authorization": self._key and f"Bearer {self._key}"}, body)
        choice, used = reply["choices"][0], reply.get("usage") or {}
        counts = (int(used.get(name) or 0) for name in ("prompt_tokens", "completion_tokens"))
        return Reply(
            str(choice["message"]["content"]), next(counts), next(counts), choice.get("finish_reason") == "length"
        )

    def _anthropic(self, instructions: str, text: str, schema: Json, max_tokens: int) -> Reply:
        body = {
            "model": self._model,
            "max_tokens": max_tokens,
            "system": instructions,
            "messages": [{"role": "user", "content": text}],
            "output_config": {"format": {"type": "json_schema", "schema": schema}},
        }
        headers = {"x-api-key": self._key, "anthropic-version": "2023-06-01"}
        reply = self._post(f"{self._url.removesuffix('/v1')}/v1/messages", headers, body)
        said, used = "".join(block.get("text", "") for block in reply["content"]), reply["usage"]
        return Reply(
            said, int(used["input_tokens"]), int(used["output_tokens"]), reply.get("stop_reason") == "max_tokens"
        )

    def _gemini(self, instructions: str, text: str, schema: Json, max_tokens: int) -> Reply:
        shape = {"responseMimeType": "application/json", "responseJsonSchema": schema, "maxOutputTokens": max_tokens}
        body = {
            "systemInstruction": {"parts": [{"text": instructions}]},
            "contents": [{"role": "user", "parts": [{"text": text}]}],
            "generationConfig": shape,
        }
        url = f"{self._url.removesuffix('/v1beta')}/v1beta/models/{quote(self._model)}:generateContent"
        reply = self._post(url, {"x-goog-api-key": self._key}, body)
        candidate, used = reply["candidates"][0], reply.get("usageMetadata", {})
        said = "".join(
            part.get("text", "") for part in candidate["content"].get("parts", ()) if not part.get("thought")
        )
        output = int(used.get("candidatesTokenCount", 0)) + int(used.get("thoughtsTokenCount", 0))
        return Reply(said, int(used.get("promptTokenCount", 0)), output, candidate.get("finishReason") == "MAX_TOKENS")

    def _claude_code(self, instructions: str, text: str, schema: Json, _max_tokens: int) -> Reply:
        from backstory.core import network

        if not (program := shutil.which("claude")):
            raise Unavailable("`claude` is not on the PATH that `backstory setup` recorded. Run that again.")
        command = [program, "-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--disable-slash-commands"]
        command += ["--no-session-persistence", f"--model={self._model}", "--system-prompt", instructions]
        command += ["--output-format", "json", "--json-schema", json.dumps(schema)]
        chosen = {"ANTHROPIC_BASE_URL": self._url, "ANTHROPIC_API_KEY": self._key}
        environment = os.environ | {name: value for name, value in chosen.items() if value}
        environment = network.environment_for(environment.get("ANTHROPIC_BASE_URL", ""), environment)
        # Without the second, an `@path` in the text makes the client send that file.
        environment |= dict.fromkeys(
            (hook.INTERNAL, "CLAUDE_CODE_DISABLE_ATTACHMENTS", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"), "1"
        )
        environment["CLAUDE_CODE_MAX_RETRIES"] = "0"  # The queue does that.
        try:
            with tempfile.TemporaryDirectory() as empty:
                seconds = self._settings.timeout_seconds
                done = subprocess.run(
                    command, input=text.encode(), capture_output=True, cwd=empty, env=environment, timeout=seconds
                )
        except subprocess.TimeoutExpired:
            raise self._too_slow() from None
        reply = json.loads(
            done.stdout or json.dumps({"is_error": True, "result": done.stderr.decode(errors="replace")})
        )
        if reply.get("is_error") and not str(reply.get("subtype")).startswith("error_max"):
            said = self._safe(str(reply.get("result") or reply.get("errors")))
            raise Unavailable(f"Claude Code could not answer ({said}). Run `claude` and check that you are logged in.")
        used = reply.get("usage", {})
        read = sum(int(count) for name, count in used.items() if name.endswith("input_tokens"))
        # The client reports success also when the model never gave its answer.
        answer = json.dumps(reply["structured_output"]) if "structured_output" in reply else ""
        return Reply(answer, read, int(used.get("output_tokens", 0)))

    def _post(self, url: str, headers: Mapping[str, str], body: Json) -> Any:
        import httpx2

        from backstory.core import network

        deadline, content = time.monotonic() + self._settings.timeout_seconds, b""
        given = {name: value for name, value in headers.items() if value}
        try:
            with (
                network.client(timeout=self._settings.timeout_seconds) as client,
                client.stream("POST", url, headers=given, json=body) as response,
            ):
                for piece in response.iter_bytes():
                    if len(content := content + piece) > LARGEST_REPLY or time.monotonic() > deadline:
                        raise self._too_slow()
        except httpx2.ReadTimeout:
            raise self._too_slow() from None
        except network.ProxyFailure as error:
            raise Unavailable(str(error)) from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise Unavailable(
                f"{self._provider} cannot be reached ({type(error).__name__}). Check `llm.base_url`."
            ) from None
        status, said = response.status_code, self._safe(content[:2000].decode(errors="replace"))
        if status in (401, 403) or "API_KEY_INVALID" in said:
            raise Unavailable(f"{self._provider} refuses the key ({status}). Run `backstory config set llm.api_key -`.")
        if status in (402, 404, 429, 498) or status >= 500:
            remedy = "Check `llm.model` and your account." if status < 429 else "Backstory will try again."
            raise Unavailable(
                f"{self._provider} is not answering ({status} {said}). {remedy}",
                _seconds(response.headers.get("retry-after")),
            )
        if status != 200:
            raise ModelError(
                f"{self._provider} refused the request ({status} {said}). The model must support JSON schemas."
            )
        return json.loads(content)

    def _too_slow(self) -> ModelError:
        return ModelError("The model's reply took too long. Raise `llm.timeout_seconds`, or choose a faster model.")

    def _safe(self, said: str) -> str:
        """Some providers repeat the key in an error."""
        return " ".join(redact(said.replace(self._key, "…") if self._key else said).split())[:200]


def _seconds(retry_after: str | None) -> float | None:
    with suppress(ValueError, OverflowError):
        return float(int(float(retry_after or "")))
    with suppress(ValueError):
        return email.utils.parsedate_to_datetime(retry_after or "").timestamp() - time.time()
    return None
