"""What the user has switched off. The daemon works it out, since loading the settings would double a command's time."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from backstory.capture.checkout import inspect
from backstory.capture.folders import Folders
from backstory.core import settings
from backstory.core.errors import BackstoryError
from backstory.core.findings import PAUSED, Finding, warning
from backstory.core.home import Home

_SWITCHES = (("auto_retain", "recording", "Not recording"), ("auto_recall", "recall", "Agents are told nothing"))


def switched_off(home: Home, folder: str, variables: Mapping[str, str], *, is_paused: bool) -> Iterator[Finding]:
    chosen = saved = settings.load(home.settings)
    try:
        chosen = settings.load(home.settings, variables)
    except BackstoryError as error:
        yield Finding("settings", False, str(error))
    if is_paused:
        yield warning("recording", f"It is paused. {PAUSED}", "Paused")
    if folder and Folders(chosen.retain.exclude).cover(Path(folder), inspect(Path(folder)).path):
        said = f"{folder} is never recorded, and agents there are told nothing of it, since it is in `retain.exclude`."
        yield warning("recording", said, "This project is excluded")
    for key, check, title in _SWITCHES:
        if not settings.value_of(chosen, key):
            is_saved = not settings.value_of(saved, key)
            remedy = f"`backstory config set {key} true` turns it on" if is_saved else f"Unset BACKSTORY_{key.upper()}"
            yield warning(check, f"`{key}` is off. {remedy}.", title)
