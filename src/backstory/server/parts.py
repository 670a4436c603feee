"""The engine as MCP and the web page see it: in this process, or through the daemon."""

from typing import TYPE_CHECKING, Protocol

from backstory.api import Memories

if TYPE_CHECKING:
    from backstory.engine.forgetting import Forgetting
    from backstory.engine.learning.meter import Meter
    from backstory.engine.learning.pages import Pages
    from backstory.engine.learning.worker import Worker
    from backstory.engine.library import Library
    from backstory.engine.profiles import Profiles
    from backstory.engine.rulebook import Rulebook


class Parts(Protocol):
    library: "Library"
    forgetting: "Forgetting"
    rulebook: "Rulebook"
    profiles: "Profiles"
    pages: "Pages"
    worker: "Worker"
    meter: "Meter"

    @property
    def memories(self) -> Memories: ...
