"""The servers that banks are linked to, and which of them are not answering."""

from dataclasses import dataclass

from backstory.core import settings as settings_file
from backstory.core.access import Link
from backstory.core.errors import Outage
from backstory.core.records import EVERY_PROJECT, NOTES, PERSONAL
from backstory.memory.engine import Engine
from backstory.storage import banks, links, state, transcripts
from backstory.storage import links as link_store
from backstory.sync.remote import Remote


@dataclass(slots=True)
class Server:
    remote: Remote
    is_backstory: bool | None = None  # None: it has not been asked.
    problem: str | None = None  # While there is one, only the background tries it, and no prompt waits.


class Servers:
    def __init__(self, memory: Engine) -> None:
        self._memory = memory
        self._known: dict[settings_file.ServerSettings, Server] = {}

    def links(self) -> dict[str, Link]:
        """Returns the links by bank. "Every project" covers banks that folders write to, never personal or notes."""
        known = self._memory.read(links.every)
        projects = self._projects() if EVERY_PROJECT in known else set()
        found = (
            link_store.of(known, bank, is_project=bank in projects) for bank in {*known, *projects} - {EVERY_PROJECT}
        )
        return {link.bank: link for link in found if link}

    def of(self, link: Link) -> Server:
        chosen = settings_file.load(self._memory.home.settings).servers.get(link.server or "")
        if chosen is None:
            raise Outage(
                f"The server {link.server!r} is gone from the settings. Run `backstory connect` or `disconnect`."
            )
        if chosen not in self._known:
            self._known[chosen] = Server(Remote(chosen.url, chosen.token.get_secret_value() if chosen.token else None))
        return self._known[chosen]

    def identify(self, link: Link, seconds: float) -> Server:
        server = self.of(link)
        if server.is_backstory is None:
            server.is_backstory = "backstory_version" in server.remote.call("GET", "/version", seconds=seconds)
            if self.is_hindsight(link) == server.is_backstory:
                self._memory.write(state.put, f"hindsight:{link.server}", None if server.is_backstory else "yes")
        return server

    def is_hindsight(self, link: Link) -> bool:
        """Tells whether the server was Hindsight when last seen. No request is made."""
        return bool(self._memory.read(state.get, f"hindsight:{link.server}"))

    def problems(self) -> list[str]:
        return [server.problem for server in list(self._known.values()) if server.problem]

    def _projects(self) -> set[str]:
        renamed, chosen = self._memory.read(banks.renamed), settings_file.load(self._memory.home.settings).bank
        roots = {
            *(place.bank for place in self._memory.read(transcripts.known_places)),
            *chosen.folders.values(),
            chosen.fixed,
        }
        names = {renamed.get(name, name) for name in roots if name} | {
            bank for bank in self._memory.read(banks.names) if bank.partition("::")[0] in roots
        }
        return names - {renamed.get(PERSONAL, PERSONAL), NOTES}


def explained(error: Exception) -> str:
    """Words an outage for the user. The part in brackets may change while it is still the same news."""
    return f"The team's memory cannot be reached ({error}). What is here still works, and new turns wait."
