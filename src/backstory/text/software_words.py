"""Words for how software is made, as against what one product does. A rule is about the first."""

from functools import cache

from backstory.text.terms import terms

_CODE = """code codebase function method class variable argument parameter attribute constant import export module
decorator annotation docstring comment type interface enum struct exception assert naming prefix suffix indentation
semicolon helper component abstraction callback closure generic signature snake_case camelcase hardcode"""
_PROCESS = """commit branch pr merge rebase push git repo repository changelog readme doc documentation test mock stub
fixture lint linter formatter ci dependency package library lockfile version release deploy migration schema sql query
log logging secret credential env config script terminal shell command review refactor endpoint api production prod
timestamp todo emoji subagent"""


def is_about_code(text: str) -> bool:
    return not _code().isdisjoint(terms(text))


def is_about_making_software(text: str) -> bool:
    return not _craft().isdisjoint(terms(text))


@cache
def _code() -> frozenset[str]:
    return frozenset(terms(word)[0] for word in _CODE.split())


@cache
def _craft() -> frozenset[str]:
    return _code().union(terms(f"{_PROCESS} prs"))
