"""Puts a caller's JSON schema in the strict form that every provider takes, and a reply back in the caller's."""

import json
from dataclasses import dataclass
from typing import Any

from backstory.models.llm.calls import Json, ModelError

DEEPEST = 8
_BEYOND_STRICT = {"oneOf", "allOf", "not", "if", "prefixItems", "patternProperties", "dependentSchemas"}
_SCALARS = ("string", "number", "integer", "boolean", "null")


class _NoStrictForm(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Strict:
    """Limits such as `maximum` are left out of `schema`, so the caller must check the reply against its own."""

    given: Json
    schema: Json
    is_wrapped: bool  # A schema with no strict form is answered as JSON in a string.

    def unwrapped(self, reply: Any) -> Any:
        if not self.is_wrapped:
            return _without_blanks(reply, self.given, self.given)
        try:
            return json.loads(reply["json"])
        except (KeyError, TypeError, ValueError):
            raise ModelError("The model's reply was not JSON. A more capable model may help.") from None


def strict(given: Json) -> Strict:
    try:
        if (schema := _strict(given, given, 0)).get("type") == "object":
            return Strict(given, schema, is_wrapped=False)
    except _NoStrictForm:
        pass
    return Strict(given, _closed({"json": {"type": "string", "description": "The answer, as JSON."}}), is_wrapped=True)


def _closed(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _resolved(part: Any, whole: Json) -> Any:
    if not (isinstance(part, dict) and "$ref" in part):
        return part
    folder, _, name = part["$ref"].removeprefix("#/").partition("/")
    return whole[folder].get(name) if folder in ("$defs", "definitions") and folder in whole else None


def _strict(part: Any, whole: Json, depth: int) -> Json:
    if not isinstance(part := _resolved(part, whole), dict) or depth > DEEPEST or _BEYOND_STRICT & part.keys():
        raise _NoStrictForm
    kind = part.get("type")
    if "anyOf" in part or isinstance(kind, list):
        choices = part.get("anyOf") or [part | {"type": one} for one in kind or ()]
        return {"anyOf": [_strict(one, whole, depth + 1) for one in choices]}
    if kind == "object" and part.get("properties"):
        fields = {name: _strict(one, whole, depth + 1) for name, one in part["properties"].items()}
        optional = fields.keys() - set(part.get("required", ()))
        return _closed({name: _or_null(one) if name in optional else one for name, one in fields.items()})
    if kind == "array":
        return {"type": kind, "items": _strict(part.get("items"), whole, depth + 1)}
    if kind not in _SCALARS:
        raise _NoStrictForm
    return {name: part[name] for name in (("type",) if kind == "null" else ("type", "enum")) if name in part}


def _or_null(part: Json) -> Json:
    return {"anyOf": [*(one for one in part.get("anyOf", [part]) if one.get("type") != "null"), {"type": "null"}]}


def _without_blanks(value: Any, part: Any, whole: Json) -> Any:
    """Drops the nulls that stood for optional fields."""
    part = _resolved(part, whole) or {}
    for choice in (_resolved(one, whole) for one in part.get("anyOf", [part])):
        if isinstance(value, list) and "items" in choice:
            return [_without_blanks(one, choice["items"], whole) for one in value]
        if isinstance(value, dict) and value.keys() <= choice.get("properties", {}).keys():
            kept = (name for name in value if value[name] is not None or name in choice.get("required", ()))
            return {name: _without_blanks(value[name], choice["properties"][name], whole) for name in kept}
    return value
