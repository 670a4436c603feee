"""Providers that are called over HTTP. Their own libraries would add 150 MB for this one kind of call."""

import email.utils
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from backstory.models.llm.calls import Call, Endpoint, Json, ModelError, Reply, TooLarge, Unavailable, too_slow

LARGEST_REPLY = 2_000_000
# A context above the first costs a local model gigabytes. The second is what LM Studio loads a model with.
LARGEST_LOCAL_CONTEXT, USUAL_LOCAL_CONTEXT = 16_384, 4096
_OUT_OF_CREDIT = re.compile(r"(?i)credit balance|usage limit|billing|insufficient.(?:quota|funds|credits)|spend limit")
_TOO_LARGE = re.compile(r"(?i)context.(?:length|window|size)|prompt is too long|too many tokens|token count.*exceeds")
_LIMIT = re.compile(r"(?i)(?:limit|maximum context length is|context length of only|context size \(|>) ?(\d{4,7})\b")
_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "refusal", "content_filter")


def openai(to: Endpoint, call: Call) -> Reply:
    url = to.url + ("/openai/v1" if to.provider == "groq" else "/v1") * (to.url.count("/") == 2)
    shape = {"name": "reply", "schema": call.schema, "strict": True}
    body = {
        "model": to.model,
        "messages": _messages(call),
        "response_format": {"type": "json_schema", "json_schema": shape},
        "max_completion_tokens" if to.provider in ("openai", "groq") else "max_tokens": call.max_tokens,
        **({"service_tier": to.tier} if to.tier else {}),
        **({"temperature": 0} if to.provider == "lmstudio" else {}),
    }
    reply = _request(to, f"{url}/chat/completions", body)
    choice, used = reply["choices"][0], reply.get("usage") or {}
    _refuse_if_blocked(to, "refusal" if choice["message"].get("refusal") else choice.get("finish_reason"))
    read, written = (int(used.get(name) or 0) for name in ("prompt_tokens", "completion_tokens"))
    return Reply(str(choice["message"]["content"]), read, written, choice.get("finish_reason") == "length")


def ollama(to: Endpoint, call: Call, context: int) -> Reply:
    """Calls Ollama's own API, which alone takes a context size and refuses a long text instead of cutting its front."""
    options = {"num_ctx": context, "num_predict": call.max_tokens, "temperature": 0}
    body = {"model": to.model, "messages": _messages(call), "format": call.schema, "options": options}
    reply = _request(to, f"{_root(to)}/api/chat", body | dict.fromkeys(("stream", "truncate", "shift", "think"), False))
    read, written = (int(reply.get(name) or 0) for name in ("prompt_eval_count", "eval_count"))
    return Reply(reply["message"]["content"], read, written, reply.get("done_reason") == "length")


def context_of_ollama(to: Endpoint) -> int:
    about = _request(to, f"{_root(to)}/api/show", {"model": to.model}).get("model_info") or {}
    sizes = (int(size) for name, size in about.items() if name.endswith(".context_length"))
    return min(next(sizes, USUAL_LOCAL_CONTEXT), LARGEST_LOCAL_CONTEXT)


def context_of_lmstudio(to: Endpoint) -> int:
    """Returns the size of the context, which LM Studio fixes when it loads the model."""
    with suppress(ModelError, KeyError, TypeError, ValueError):
        return int(_request(to, f"{_root(to)}/api/v0/models/{quote(to.model)}", None)["loaded_context_length"])
    return USUAL_LOCAL_CONTEXT


def models_of_ollama(to: Endpoint) -> list[str]:
    """Returns the local models that write text, the largest first."""
    found = sorted(_request(to, f"{_root(to)}/api/tags", None)["models"], key=lambda one: -one.get("size", 0))
    return [one["name"] for one in found if "embed" not in one["name"] and not one.get("remote_host")]


def anthropic(to: Endpoint, call: Call) -> Reply:
    body = {
        "model": to.model,
        "max_tokens": call.max_tokens,
        "system": call.instructions,
        "messages": [{"role": "user", "content": call.text}],
        "output_config": {"format": {"type": "json_schema", "schema": call.schema}},
    }
    reply = _request(to, f"{_root(to)}/v1/messages", body, {"x-api-key": to.key, "anthropic-version": "2023-06-01"})
    _refuse_if_blocked(to, reply.get("stop_reason"))
    said, used = "".join(block.get("text", "") for block in reply["content"]), reply["usage"]
    return Reply(said, int(used["input_tokens"]), int(used["output_tokens"]), reply.get("stop_reason") == "max_tokens")


def gemini(to: Endpoint, call: Call) -> Reply:
    shape = {"responseMimeType": "application/json", "responseJsonSchema": call.schema}
    body = {
        "systemInstruction": {"parts": [{"text": call.instructions}]},
        "contents": [{"role": "user", "parts": [{"text": call.text}]}],
        "generationConfig": shape | {"maxOutputTokens": call.max_tokens},
    }
    url = f"{to.url.removesuffix('/v1beta')}/v1beta/models/{quote(to.model)}:generateContent"
    reply = _request(to, url, body, {"x-goog-api-key": to.key})
    _refuse_if_blocked(to, reply.get("promptFeedback", {}).get("blockReason") and "SAFETY")
    candidate, used = reply["candidates"][0], reply.get("usageMetadata", {})
    _refuse_if_blocked(to, candidate.get("finishReason"))
    parts = candidate.get("content", {}).get("parts", ())
    said = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    written = int(used.get("candidatesTokenCount", 0)) + int(used.get("thoughtsTokenCount", 0))
    return Reply(said, int(used.get("promptTokenCount", 0)), written, candidate.get("finishReason") == "MAX_TOKENS")


def _messages(call: Call) -> list[Json]:
    return [{"role": "system", "content": call.instructions}, {"role": "user", "content": call.text}]


def _root(to: Endpoint) -> str:
    return to.url.removesuffix("/v1")


def _refuse_if_blocked(to: Endpoint, reason: object) -> None:
    if reason in _BLOCKED:
        raise ModelError(f"The safety filter of {to.provider} blocked this text. It is still stored, and is recalled.")


def _request(to: Endpoint, url: str, body: Json | None, headers: Mapping[str, str] | None = None) -> Any:
    import httpx2

    from backstory.core import network

    deadline, content = time.monotonic() + to.seconds, b""
    given = {
        name: value for name, value in (headers or {"Authorization": to.key and f"Bearer {to.key}"}).items() if value
    }
    try:
        with (
            network.client(timeout=to.seconds) as client,
            client.stream("POST" if body else "GET", url, headers=given, json=body) as response,
        ):
            for piece in response.iter_bytes():
                if len(content := content + piece) > LARGEST_REPLY or time.monotonic() > deadline:
                    raise too_slow()
    except httpx2.ReadTimeout:
        raise too_slow() from None
    except network.ProxyFailure as error:
        raise Unavailable(str(error)) from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Unavailable(f"{to.provider} cannot be reached ({type(error).__name__}). Check `llm.base_url`.") from None
    if response.status_code != 200:
        raise _refusal(to, response.status_code, content[:2000].decode(errors="replace"), response.headers)
    return json.loads(content)


def _refusal(to: Endpoint, status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    said = f"{status} {to.safe(body)}"
    if status in (401, 403) or "API_KEY_INVALID" in body:
        return Unavailable(f"{to.provider} refuses the key ({status}). Run `backstory config set llm.api_key -`.")
    if status == 413 or _TOO_LARGE.search(body) or "Request too large" in body:
        limit = int(found[1]) if (found := _LIMIT.search(body)) else None
        return TooLarge(f"{to.provider} takes no request of this size ({said}). Choose a larger model or plan.", limit)
    if status == 402 or (status == 400 and _OUT_OF_CREDIT.search(body)):
        return Unavailable(f"{to.provider} has no credit left ({said}). Learning waits until you add some.")
    if status in (404, 429, 498) or status >= 500:
        remedy = "Check `llm.model` and your account." if status < 429 else "Backstory will try again."
        return Unavailable(f"{to.provider} is not answering ({said}). {remedy}", _seconds(headers.get("retry-after")))
    return ModelError(f"{to.provider} refused the request ({said}). The model must support JSON schemas.")


def _seconds(retry_after: str | None) -> float | None:
    with suppress(ValueError, OverflowError):
        return float(int(float(retry_after or "")))
    with suppress(ValueError):
        return email.utils.parsedate_to_datetime(retry_after or "").timestamp() - time.time()
    return None
