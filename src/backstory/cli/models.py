"""Choosing the optional model."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import typer

from backstory.cli import common
from backstory.core import settings
from backstory.core.errors import BackstoryError
from backstory.core.home import Home, write_atomically
from backstory.core.records import NOTES
from backstory.core.settings import LlmSettings
from backstory.models.llm import VENDORS, endpoint, programs, web

# This estimate, for someone with no history, assumes ten conversations a day.
USUAL_TOKENS_A_DAY = 40_000


def choose_provider(home: Home, provider: str | None) -> None:
    """Sets the provider. The previous one's key and address are dropped, as they must never go to the next."""
    before = settings.load(home.settings).llm
    is_another = before.provider not in (None, provider)
    stale = ("llm.api_key", "llm.base_url", "llm.model", "llm.service_tier") if is_another else ()
    settings.change(home.settings, "llm.provider", provider, dropping=stale)
    after = settings.load(home.settings).llm
    variable = VENDORS[after.provider].key_variable if after.provider else None
    if variable and os.environ.get(variable) and not after.api_key:
        settings.change(home.settings, "llm.api_key", os.environ[variable])
        common.note(f"The key in {variable} is now in {home.settings}, which only you can read.")
    home.login.unlink(missing_ok=True)
    keep_login(home)


def keep_login(home: Home) -> None:
    """Saves the variables by which the user's own client logs in, since a daemon that a hook starts has none."""
    found = programs.login_variables(settings.load(home.settings).llm.provider or "")
    if found and found != home.login_variables():
        write_atomically(home.login, json.dumps(found).encode())
        common.note(f"{', '.join(sorted(found))}: now in {home.login}, which only you can read.")


def offer_a_model(home: Home, yes: bool) -> None:
    """Offers the models that are at hand. Only a yes to one of these questions turns a model on."""
    if settings.load(home.settings).llm.provider:
        return
    offers: dict[str, tuple[str, dict[str, str]]] = {
        name: (f"your own `{program}` and its login", {})
        for name, program in programs.PROGRAMS.items()
        if shutil.which(program)
    }
    offers |= _ollama()
    for name, vendor in VENDORS.items():
        if os.environ.get(vendor.key_variable or ""):
            offers[name] = f"{name}, with the key in {vendor.key_variable}", {}
    if not offers:
        return
    tokens = common.client().tokens_a_day() or USUAL_TOKENS_A_DAY
    print(
        "\nBackstory needs no LLM. One keeps each project's decisions and handbook, and is sent your new "
        f"conversations in brief: about {max(round(tokens, -3), 1000):,} tokens a day."
    )
    if yes or not sys.stdin.isatty():
        print(f"It stays off. To turn it on: `backstory config set llm.provider {' | '.join(offers)}`.")
        return
    for provider, (what, more) in offers.items():
        if typer.confirm(f"Use {what}?", default=False):
            choose_provider(home, provider)
            for key, value in more.items():
                settings.change(home.settings, key, value)
            _offer_the_past(settings.load(home.settings).llm)
            return


def _offer_the_past(llm: LlmSettings) -> None:
    banks = [one.name for one in common.client().banks() if one.name != NOTES]
    if not (cost := cost_of_the_past(banks, llm)):
        return
    print(f"It can read your past conversations too, newest first and in the background. {cost}")
    if typer.confirm(f"Send those of every project to {llm.provider}?", default=False):
        common.client().learn_history(banks)
        print("It has begun. `backstory jobs` shows how far it is, and `backstory page list` the handbook.")
    else:
        print("They stay here. `backstory learn` in a project's folder sends that project's.")


def cost_of_the_past(banks: Sequence[str], llm: LlmSettings) -> str:
    """Returns "" if the model has been given everything."""
    passages, tokens = common.client().estimate_learning(banks)
    days = common.count(tokens // max(llm.daily_tokens, 1) + 1, "day")
    cost = f"{common.count(passages, 'passage')}: about {tokens:,} tokens, which takes {days} at the daily cap."
    return cost * bool(passages)


def _ollama() -> dict[str, tuple[str, dict[str, str]]]:
    host = os.environ.get("OLLAMA_HOST", "").replace("0.0.0.0", "127.0.0.1").rstrip("/")
    if host or shutil.which("ollama"):
        url = host if "://" in host else f"http://{host}{':11434' * (':' not in host)}" if host else None
        with suppress(BackstoryError, KeyError, IndexError, TypeError, ValueError):
            to = replace(endpoint(LlmSettings(provider="ollama", base_url=url)), seconds=1)
            model = web.models_of_ollama(to)[0]
            return {"ollama": (f"{model} in Ollama at {to.url}", {"llm.model": model, "llm.base_url": to.url})}
    return {}
