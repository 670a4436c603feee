"""One call to a language model: what is asked, what comes back, and how it can fail."""

import json
import re
from dataclasses import dataclass
from typing import Any

from backstory.core.errors import BackstoryError
from backstory.text.redact import redact

Json = dict[str, Any]
_FENCED = re.compile(r"\A\s*(?:<think>.*?</think>\s*)?(?:```\w*\s*)?(.*?)(?:```)?\s*\Z", re.DOTALL)


class ModelError(BackstoryError):
    """The model was reached, perhaps, but gave nothing usable. Another try may do better."""


class Unavailable(ModelError):
    """No request would succeed for now, so it is no job's fault."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class TooLarge(ModelError):
    """The request is too large for the model's context, or for the account's plan."""

    def __init__(self, message: str, limit: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    instructions: str
    text: str
    schema: Json  # It requires every field and allows no other, or some providers would refuse it.
    max_tokens: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    provider: str
    model: str
    url: str
    key: str
    seconds: float
    tier: str | None

    def safe(self, said: str) -> str:
        """Redacts and shortens a provider's error, since some repeat the key in it."""
        return " ".join(redact(said.replace(self.key, "…") if self.key else said).split())[:200]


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


def too_slow() -> ModelError:
    return ModelError("The model's reply took too long. Raise `llm.timeout_seconds`, or choose a faster model.")
