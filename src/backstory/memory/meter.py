"""Every call to the model goes through here, to be counted and held to the daily cap."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import groupby
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from backstory.core.guidance import Usage
from backstory.core.history import Given
from backstory.core.home import Home
from backstory.core.settings import LlmSettings
from backstory.models.llm import LanguageModel, size_of
from backstory.models.llm.calls import Call, ModelError, Reply, TooLarge, Unavailable
from backstory.storage import jobs, tallies
from backstory.storage.database import Database
from backstory.text.passages import count_tokens


class Shape(BaseModel):
    """The shape of a reply. Providers want every field required and no others allowed; we are more lenient."""

    model_config = ConfigDict(
        json_schema_extra={"additionalProperties": False}, json_schema_serialization_defaults_required=True
    )


_Shape = TypeVar("_Shape", bound=Shape)


class Meter:
    def __init__(self, database: Database, clock: Callable[[], datetime], home: Home) -> None:
        self._database, self._clock, self._home = database, clock, home
        self._known: LanguageModel | None = None
        self.settings = LlmSettings()

    @property
    def has_model(self) -> bool:
        return self.settings.provider is not None

    def weeks(self, days: int, banks: Sequence[str] | None = None) -> list[Given]:
        """Returns what agents were given in each week that overlaps the last `days` days."""
        return self._given(days, banks, lambda day: day - timedelta(days=day.weekday()))

    def days(self, days: int, banks: Sequence[str]) -> list[Given]:
        return self._given(days, banks, lambda day: day)

    def _given(self, days: int, banks: Sequence[str] | None, start_of: Callable[[date], date]) -> list[Given]:
        today = self._clock().astimezone().date()
        with self._database.reading() as db:
            rows = tallies.since(db, str(start_of(today - timedelta(days=days - 1))), banks)
        found = []
        for start, group in groupby(rows, lambda row: start_of(date.fromisoformat(row.day))):
            times, tokens = Counter[str](), 0
            for row in group:
                times[row.what] += row.times
                tokens += row.tokens
            stopped = {what.partition(" ")[2]: count for what, count in times.items() if what.startswith("denied ")}
            found.append(
                Given(
                    first_day=str(start),
                    tokens=tokens,
                    prompts=times["prompt"] + times["silence"] + times["late"],
                    late=times["late"],
                    left_alone=times["silence"],
                    opened=times["opened"],
                    stopped=stopped,
                )
            )
        return found

    def usage(self, days: int) -> list[Usage]:
        with self._database.reading() as db:
            return jobs.spent_since(db, (self._clock().astimezone().date() - timedelta(days=days - 1)).isoformat())

    def room(self) -> int:
        """Returns the most tokens that fit in one request."""
        return self._model().room()

    def cost_of(self, shape: type[Shape], instructions: str) -> int:
        return size_of(Call(instructions=instructions, text="", schema=_schema(shape), max_tokens=0))

    def _model(self) -> LanguageModel:
        if self.settings.provider is None:
            raise Unavailable("No model is set. `backstory config set llm.provider NAME` sets one.")
        if self._known is None or self._known.settings != self.settings:
            self._known = LanguageModel(self.settings, self._home.login_variables)
        return self._known

    def ask_for(
        self, shape: type[_Shape], bank: str, purpose: str, instructions: str, text: str, max_tokens: int
    ) -> tuple[_Shape, Reply]:
        reply = self.ask(_schema(shape), bank, purpose, instructions, text, max_tokens)
        try:
            return shape.model_validate(reply.parsed()), reply
        except ValidationError:
            raise ModelError(
                "The model's reply did not have the shape asked for. A more capable model may help."
            ) from None

    def ask(
        self, schema: dict[str, Any], bank: str, purpose: str, instructions: str, text: str, max_tokens: int
    ) -> Reply:
        model, settings, now = self._model(), self.settings, self._clock().astimezone()
        call = Call(instructions=instructions, text=text, schema=schema, max_tokens=max_tokens)
        day, estimate = now.date().isoformat(), size_of(call)
        if estimate > settings.daily_tokens > 0:
            raise ModelError(f"One call takes {estimate:,} tokens, more than a day's cap. Raise `llm.daily_tokens`.")
        # The tokens are booked beforehand, so that neither a crash nor a call that times out is free.
        with self._database.writing() as db:
            if (
                sum(row.input_tokens + row.output_tokens for row in jobs.spent_since(db, day)) + estimate
                > settings.daily_tokens
            ):
                midnight = datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo)
                raise Unavailable(
                    f"Today's cap of {settings.daily_tokens:,} model tokens is reached, so learning goes on tomorrow. "
                    "`llm.daily_tokens` sets it.",
                    (midnight - now).total_seconds(),
                )
            jobs.spend(db, day, bank, purpose, 1, estimate, 0)
        try:
            reply = model.ask(call)
        except (Unavailable, TooLarge):
            self._correct(day, bank, purpose, -1, -estimate, 0)
            raise
        self._correct(
            day,
            bank,
            purpose,
            0,
            (reply.input_tokens or estimate) - estimate,
            reply.output_tokens or count_tokens(reply.text),
        )
        return reply

    def _correct(self, day: str, bank: str, purpose: str, calls: int, read: int, written: int) -> None:
        self._database.write(jobs.spend, day, bank, purpose, calls, read, written)


@cache
def _schema(shape: type[Shape]) -> dict[str, Any]:
    whole = shape.model_json_schema(mode="serialization")

    def bare(part: dict[str, Any]) -> dict[str, Any]:
        """Inlines references, and drops titles and defaults: they cost tokens, and some providers refuse defaults."""
        part = whole["$defs"][part["$ref"].rpartition("/")[2]] if "$ref" in part else part
        kept = {key: value for key, value in part.items() if key not in ("title", "default", "$defs")}
        kept |= {"items": bare(part["items"])} if "items" in part else {}
        fields = {name: bare(one) for name, one in part.get("properties", {}).items()}
        return kept | ({"properties": fields} if fields else {})

    return bare(whole)


def quoted(text: str) -> str:
    """Puts text on one line and in quotes, so that it cannot pose as another entry or as our own words."""
    return json.dumps(text, ensure_ascii=False)
