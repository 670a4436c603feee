"""Where a model's files are, and how they get there."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from backstory.core.errors import BackstoryError
from backstory.core.home import Home, write_atomically
from backstory.core.settings import DEFAULT_MODEL
from backstory.models import hub

TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
# Variables choose the hub and its cache, and a repository can set variables. These make that harmless.
DEFAULT_SHA256 = (
    "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
)


@dataclass(frozen=True, slots=True)
class ModelFiles:
    tokenizer: Path
    weights: Path


def installed(home: Home, name: str) -> ModelFiles | None:
    """Finds a model's files. We note where the hub cached them, so that loading needs no client or variable."""
    if _is_folder(name):
        paths = {path: Path(name).expanduser() / path for path in (TOKENIZER, *WEIGHTS)}
    else:
        try:
            paths = {path: Path(cached) for path, cached in json.loads(_note(home, name).read_bytes()).items()}
        except (OSError, ValueError):
            return None
    present = {path: file for path, file in paths.items() if file.is_file()}
    weights = next((present[path] for path in WEIGHTS if path in present), None)
    return ModelFiles(present[TOKENIZER], weights) if weights and TOKENIZER in present else None


def fetch(home: Home, name: str) -> ModelFiles:
    if not _is_folder(name) and not installed(home, name):
        cached = {path: str(file.absolute()) for path, file in _download(name).items()}
        home.prepare()
        write_atomically(_note(home, name), json.dumps(cached).encode())
    if files := installed(home, name):
        return files
    raise BackstoryError(
        f"The embedding model {name} needs {TOKENIZER} and one of {', '.join(WEIGHTS)}. "
        "Name another with `backstory config set embedder`."
    )


def identity(name: str, files: ModelFiles) -> str:
    """Returns a digest of the weights, and raises if the default model's files are not the published ones."""
    for file, published in zip((files.tokenizer, files.weights), DEFAULT_SHA256, strict=True):
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if name == DEFAULT_MODEL and digest != published:
            raise BackstoryError(
                f"{file.resolve()} is not the embedding model's published file, so recall uses keywords "
                "only. Delete it, then run `backstory doctor`."
            )
    return digest


def _note(home: Home, name: str) -> Path:
    return home.models / f"{quote(name, safe='')}.json"


def _is_folder(name: str) -> bool:
    return name.startswith("~") or Path(name).is_absolute()


def _download(name: str) -> dict[str, Path]:
    hub.prepare()
    from huggingface_hub import file_exists, hf_hub_download, try_to_load_from_cache

    revision, token = (DEFAULT_REVISION, False) if name == DEFAULT_MODEL else (None, None)

    def first_of(*paths: str) -> dict[str, Path]:
        for path in paths:
            cached = try_to_load_from_cache(name, path, revision=revision)
            if isinstance(cached, str):
                return {path: Path(cached)}
            # This fails at once without a network, where the download would retry for half a minute.
            if file_exists(name, path, revision=revision, token=token):
                return {path: Path(hf_hub_download(name, path, revision=revision, token=token))}
        return {}

    try:
        return first_of(TOKENIZER) | first_of(*WEIGHTS)
    except Exception as error:  # The hub's client lets the errors of several libraries through.
        if failure := hub.proxy_failure(error):
            raise BackstoryError(
                f"The embedding model {name} could not be downloaded, so recall uses keywords only. {failure}"
            ) from error
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise BackstoryError(
            f"The embedding model {name} could not be downloaded ({reason}). Recall uses keywords only "
            "until it is. Run `backstory doctor` when huggingface.co can be reached."
        ) from error
