"""The optional language model: instructions and a text go in, and JSON of a given shape comes out."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from backstory.core.settings import LlmSettings, Provider
from backstory.models.llm import programs, web
from backstory.models.llm.calls import Call, Endpoint, ModelError, Reply, TooLarge, Unavailable
from backstory.text.passages import count_tokens

# Models that reason spend output tokens on it.
ROOM_TO_THINK = 4000
# Code has DENSER times the tokens that `count_tokens` says. A request takes at most FOR_THE_REQUEST of the context.
DENSER, FOR_THE_REQUEST = 1.35, 0.6
SMALLEST_CONTEXT, USUAL_CONTEXT = 2000, 120_000


@dataclass(frozen=True, slots=True)
class Vendor:
    url: str | None
    model: str | None = None
    key_variable: str | None = None


VENDORS: dict[Provider, Vendor] = {
    "anthropic": Vendor("https://api.anthropic.com", "claude-haiku-5-5", "ANTHROPIC_API_KEY"),
    "openai": Vendor("https://api.openai.com/v1", "gpt-6-luna", "OPENAI_API_KEY"),
    "gemini": Vendor("https://generativelanguage.googleapis.com", "gemini-3.5-flash-lite", "GEMINI_API_KEY"),
    "groq": Vendor("https://api.groq.com/openai/v1", "openai/gpt-oss-120b", "GROQ_API_KEY"),
    "ollama": Vendor("http://127.0.0.1:11434"),
    "lmstudio": Vendor("http://127.0.0.1:1234/v1"),
    "openai-compatible": Vendor(None),
    "claude-code": Vendor(None, "haiku"),
    "codex": Vendor(None, "gpt-6-luna"),
}


def endpoint(settings: LlmSettings) -> Endpoint:
    assert settings.provider
    vendor = VENDORS[settings.provider]
    return Endpoint(
        provider=settings.provider,
        model=settings.model or vendor.model or "",
        url=(settings.base_url or vendor.url or "").rstrip("/"),
        key=settings.api_key.get_secret_value().strip() if settings.api_key else "",
        seconds=settings.patience,
        tier=settings.service_tier,
    )


class LanguageModel:
    """A model that learns how much it can take from the provider, or from being refused."""

    def __init__(self, settings: LlmSettings, login: Callable[[], Mapping[str, str]]) -> None:
        assert settings.provider
        self.settings, self._to, self._login = settings, (to := endpoint(settings)), login
        self._context = self._limit = 0
        self._lacking = (
            None if to.provider in programs.PROGRAMS
            else "model" if not to.model
            else "base_url" if not to.url
            else "api_key" if VENDORS[settings.provider].key_variable and not (to.key or settings.base_url)
            else None
        )  # fmt: skip

    def room(self) -> int:
        """Returns the most tokens that a request may have, as `count_tokens` counts them."""
        if self._lacking:
            raise Unavailable(f"The model cannot be used yet. Run `backstory config set llm.{self._lacking} VALUE`.")
        if not self._limit:
            asking = {"ollama": web.context_of_ollama, "lmstudio": web.context_of_lmstudio}.get(self._to.provider)
            with self._in_its_format():
                self._context = self._limit = asking(self._to) if asking else USUAL_CONTEXT
        return int(self._limit * FOR_THE_REQUEST / DENSER)

    def ask(self, call: Call) -> Reply:
        call = replace(call, instructions=f"{call.instructions}\nReply with one JSON object.")
        size, thinking = size_of(call), ROOM_TO_THINK * (self._to.provider != "ollama")
        while size <= self.room() + 50:
            most = min(call.max_tokens + thinking, self._limit - int(size * DENSER))
            try:
                with self._in_its_format():
                    return self._send(replace(call, max_tokens=most))
            except TooLarge as error:
                asked = int(size * DENSER) + most
                self._limit = error.limit if error.limit and error.limit < asked else asked * 2 // 3
                if self._limit < SMALLEST_CONTEXT:
                    self._limit = 0
                    raise ModelError(str(error)) from None
        raise TooLarge(f"The request is too large for the model, which takes {self._limit:,} tokens.")

    def _send(self, call: Call) -> Reply:
        if self._to.provider in programs.PROGRAMS:
            return programs.ask(self._to, call, self._login())
        if self._to.provider == "ollama":
            return web.ollama(self._to, call, self._context)
        return {"anthropic": web.anthropic, "gemini": web.gemini}.get(self._to.provider, web.openai)(self._to, call)

    @contextmanager
    def _in_its_format(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            raise ModelError(f"The reply is not in the format of {self._to.provider}. Check `llm.base_url`.") from None


def size_of(call: Call) -> int:
    return count_tokens(call.instructions + call.text + json.dumps(call.schema, separators=(",", ":")))
