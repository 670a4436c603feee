"""Tools of which a project uses one. "Switch to pnpm" ends npm, though it does not name it."""

from collections.abc import Collection
from functools import cache

from backstory.text.terms import terms

_GROUPS = """npm pnpm yarn bun; pip uv poetry pipenv pdm; jest vitest mocha; pytest unittest; webpack vite parcel
rspack; eslint biome oxlint; flake8 ruff pylint; mypy pyright; maven gradle; mysql postgres mariadb mongodb; cypress
playwright selenium; docker podman; terraform pulumi opentofu; prisma drizzle typeorm sequelize; tabs spaces"""


def rivals(chosen: Collection[str]) -> set[str]:
    """Returns the terms for the alternatives that the chosen terms rule out."""
    return {term for group in _groups() if not group.isdisjoint(chosen) for term in group}.difference(chosen)


@cache
def _groups() -> list[frozenset[str]]:
    return [frozenset(term for word in group.split() for term in terms(word)[:1]) for group in _GROUPS.split(";")]
