"""The settings file, and the few variables that override it."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError
from pydantic.fields import FieldInfo

from backstory import hook
from backstory.core.errors import BackstoryError
from backstory.core.home import write_atomically
from backstory.core.records import Budget, MemoryType, Reranker

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
LONGEST_QUOTED = 16
Provider = Literal[
    "anthropic", "openai", "gemini", "groq", "ollama", "lmstudio", "openai-compatible", "claude-code", "codex"
]


def _full_path(folder: str) -> str:
    if not (folder.startswith(("~", "**/")) or Path(folder).is_absolute()):
        raise ValueError("write the folder's full path, or start it with ~")
    return folder


Folder = Annotated[str, AfterValidator(_full_path)]
BankName = Annotated[str, Field(min_length=1, max_length=150)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class RecallSettings(_Section):
    budget: Budget = Field(default="mid", description="How deep a search goes: low, mid or high.")
    reranker: Reranker = Field(default="late", description="What orders results: late, rrf or cross-encoder.")
    max_tokens: int = Field(default=1024, ge=100, le=100_000, description="The most that is injected at a prompt.")
    types: tuple[MemoryType, ...] = Field(
        default=("world", "experience", "observation"),
        min_length=1,
        description="The memory types to inject.",
    )
    at_tool_calls: bool = Field(default=True, description="Show rules, pitfalls and fixes at tool calls.")


class BriefingSettings(_Section):
    max_tokens: int = Field(default=800, ge=100, le=100_000, description="The most that a briefing holds.")
    primer: bool = Field(default=True, description="Say where work stood.")
    git: bool = Field(default=True, description="Give the state of the repository.")
    lessons: bool = Field(default=True, description="List your rules and standing preferences.")


class LlmSettings(_Section):
    provider: Provider | None = Field(default=None, description="The optional model's provider.")
    model: str | None = Field(default=None, description="Its name, if not the provider's usual small one.")
    base_url: str | None = Field(default=None, pattern=r"^https?://\S+$", description="Its address, if not the usual.")
    api_key: SecretStr | None = Field(default=None, description="Its key.")
    service_tier: str | None = Field(default=None, description="For Groq or OpenAI, such as flex.")
    daily_tokens: int = Field(default=500_000, ge=0, description="The most tokens used in a day.")
    timeout_seconds: float = Field(
        default=120, gt=0, le=600, description="How long one reply may take. A local model has 600."
    )

    @property
    def patience(self) -> float:
        is_slow = self.provider in ("ollama", "lmstudio") and "timeout_seconds" not in self.model_fields_set
        return 600 if is_slow else self.timeout_seconds


class ServerSettings(_Section):
    url: str = Field(pattern=r"^https?://[^\s@]+$")
    token: SecretStr | None = None


class NotesSettings(_Section):
    folders: tuple[Folder, ...] = Field(default=(), description="Markdown folders that every project recalls from.")

    @property
    def paths(self) -> list[Path]:
        return [Path(folder).expanduser() for folder in self.folders]


class RetainSettings(_Section):
    tool_calls: bool = Field(default=True, description="Store commands, edited files and failures.")
    commits: bool = Field(default=True, description="Store commit messages.")
    agent_memory: bool = Field(default=True, description="Store the notes in Claude Code's auto memory.")
    exclude: tuple[Folder, ...] = Field(default=(), description="Folders or patterns that are never recorded.")


class BankSettings(_Section):
    fixed: BankName | None = Field(default=None, description="One bank for every project.")
    folders: dict[Folder, BankName] = Field(default={}, description="The bank for a folder and all below it.")
    split: tuple[Literal["agent", "user"], ...] = Field(default=(), description="Divide each bank by agent or user.")
    extra: tuple[BankName, ...] = Field(default=(), description="More banks that every project recalls from.")


class Settings(_Section):
    auto_recall: bool = Field(default=True, description="Inject anything at all: briefings and memories.")
    auto_retain: bool = Field(default=True, description="Store conversations as they happen.")
    receipts: bool = Field(default=True, description="Show you one line in your agent when something is injected.")
    debug: bool = Field(default=False, description="Log each event, and why it injected what it did.")
    embedder: str = Field(default=DEFAULT_MODEL, min_length=1, description="An ONNX model: a hub name or a folder.")
    idle_seconds: float = Field(default=1800, ge=1, description="The daemon ends after this long without work.")
    servers: dict[str, ServerSettings] = Field(default={}, description="Named servers, each with a url and a token.")
    recall: RecallSettings = RecallSettings()
    retain: RetainSettings = RetainSettings()
    briefing: BriefingSettings = BriefingSettings()
    notes: NotesSettings = NotesSettings()
    llm: LlmSettings = LlmSettings()
    bank: BankSettings = BankSettings()


def _fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, info in model.model_fields.items():
        if isinstance(info.default, _Section):
            yield from _fields(type(info.default), f"{name}.")
        else:
            yield prefix + name, info


KEYS = dict(_fields(Settings))
# These are only variables that the hook forwards. None of them can name a bank, a model or a place.
VARIABLES = {
    variable: key for key in KEYS if (variable := "BACKSTORY_" + key.upper().replace(".", "_")) in hook.FORWARDED
}


def load(path: Path, variables: Mapping[str, str] | None = None) -> Settings:
    overrides = tuple((name, variables[name]) for name in VARIABLES if variables and variables.get(name))
    return _parse(path, _read(path), overrides)


def load_banks(path: Path) -> Settings:
    """Loads only the valid settings that choose a folder's bank, so that a mistake elsewhere cannot end a rule."""
    valid = {}
    with suppress(BackstoryError, AttributeError):
        for key, value in _toml(path, _read(path)).get("bank", {}).items():
            with suppress(ValidationError):
                valid[key] = getattr(BankSettings.model_validate({key: value}), key)
    return Settings(bank=BankSettings(**valid))


def llm_from_variables(variables: Mapping[str, str]) -> LlmSettings | None:
    """Reads the model from variables, ours over Hindsight's. This is only for `serve`, which an operator starts."""
    prefixes = ("HINDSIGHT_API_LLM_", "BACKSTORY_LLM_")
    values = {
        name: text
        for prefix in prefixes
        for name in LlmSettings.model_fields
        if (text := variables.get(prefix + name.upper()))
    }
    if "provider" not in values:
        return None
    return LlmSettings() if values["provider"] == "none" else _validate({"llm": values}, "the LLM variables").llm


def value_of(settings: Settings, key: str) -> Any:
    values = settings.model_dump(mode="json")
    table, name = _table_of(values, _known(key))
    return table[name]


def change(path: Path, key: str, text: str | None, *, dropping: Sequence[str] = ()) -> None:
    """Set a key from text as typed, or remove it, keeping the file's comments."""
    import tomlkit

    source = _read(path)
    _toml(path, source)
    document = tomlkit.parse(source)
    table, name = _table_of(document, key if text is None else _known(key))
    if text is not None:
        value = _typed(key, text)
        values: dict[str, Any] = {}
        _put(values, key, value)
        checked = value_of(_validate(values, "the value given"), key)
        table[name] = value.strip() if key.endswith("api_key") else value if key == "servers" else checked
    elif table.pop(name, None) is None:
        _known(key)
    for other in dropping:
        table, name = _table_of(document, other)
        table.pop(name, None)
    write_atomically(path, tomlkit.dumps(document).encode())


def name_server(path: Path, name: str, url: str, token: str | None) -> None:
    import tomlkit

    server = {"url": url} | ({"token": token} if token else {})
    _validate({"servers": {name: server}}, "the address given")
    document = tomlkit.parse(_read(path))
    document.setdefault("servers", {})[name] = server
    write_atomically(path, tomlkit.dumps(document).encode())


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError as error:
        raise BackstoryError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise BackstoryError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def _toml(path: Path, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(source)
    except tomllib.TOMLDecodeError as error:
        raise BackstoryError(f"{path} is not valid TOML: {error}. Correct that line.") from error


@lru_cache(maxsize=16)
def _parse(path: Path, source: str, overrides: tuple[tuple[str, str], ...]) -> Settings:
    values = _toml(path, source)
    settings = _validate(values, str(path))
    for variable, text in overrides:
        _put(values, VARIABLES[variable], _typed(VARIABLES[variable], text))
        settings = _validate(values, f"the variable {variable}")
    return settings


def _validate(values: dict[str, Any], source: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"][:2])
        if first["type"] == "extra_forbidden":
            raise BackstoryError(f"In {source}: {_unknown(key)}") from None
        # A longer value may be a key that was pasted in the wrong place.
        is_plain = not key.startswith(("servers", "llm.api_key")) and len(repr(first["input"])) <= LONGEST_QUOTED
        given = repr(first["input"]) if is_plain else "that"
        wanted = first["msg"].removeprefix("Value error, ").replace("tuple", "list")
        raise BackstoryError(
            f"In {source}: `{key}` cannot be {given} ({wanted}). Correct it, or remove it to get the default."
        ) from None


def _known(key: str) -> str:
    if key not in KEYS:
        raise BackstoryError(_unknown(key))
    return key


def _unknown(key: str) -> str:
    misplaced = [known for known in KEYS if known.rpartition(".")[2] == key.rpartition(".")[2]]
    close = misplaced or difflib.get_close_matches(key, KEYS, n=1)
    hint = f"Did you mean `{close[0]}`?" if close else f"The settings are {', '.join(KEYS)}."
    return f"`{key}` is not a setting. {hint}"


def _typed(key: str, text: str) -> Any:
    """Parses a value as typed. Lists and tables are TOML; a list may also be plain words between commas."""
    shape = get_origin(KEYS[key].annotation)
    if shape not in (tuple, dict):
        return text
    if shape is tuple and not text.lstrip().startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        example = '["one", "two"]' if shape is tuple else '{"~/work/app" = "work"}'
        raise BackstoryError(f"`{key}` cannot be {text!r}. Write it like {example}.") from None


def _table_of(values: Any, key: str) -> tuple[Any, str]:
    section, _, name = key.rpartition(".")
    table = values.setdefault(section, {}) if section else values
    if not isinstance(table, Mapping):
        raise BackstoryError(f"`{section}` in the settings must be a table. Write it as [{section}].")
    return table, name


def _put(values: dict[str, Any], key: str, value: Any) -> None:
    table, name = _table_of(values, key)
    table[name] = value
