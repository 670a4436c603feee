"""Measurements of Backstory. Like the tests, they run in a temporary home."""

import os

from tests import isolation

# Noted before the environment is emptied. Only the part `answers` uses them.
LLM_VARIABLES = {name: value for name, value in os.environ.items() if name.startswith("BACKSTORY_LLM_")}
isolation.enter()
