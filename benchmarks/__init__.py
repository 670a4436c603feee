"""Measurements of Backstory. Like the tests, they run in a temporary home."""

from tests import isolation

isolation.enter()
