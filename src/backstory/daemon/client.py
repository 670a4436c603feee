"""Calls the daemon, starting it if need be."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from backstory import hook, system
from backstory.api import Memories
from backstory.daemon import codec
from backstory.errors import BackstoryError, Occupied
from backstory.home import Home, write_atomically
from backstory.text.redact import redact

if TYPE_CHECKING:
    from backstory.companion.companion import Companion
    from backstory.companion.upkeep import Upkeep
    from backstory.daemon.service import Service
    from backstory.engine.learning.meter import Meter
    from backstory.engine.learning.pages import Pages
    from backstory.engine.learning.worker import Worker
    from backstory.engine.library import Library
    from backstory.engine.profiles import Profiles
    from backstory.engine.rulebook import Rulebook

START_SECONDS = 60
STOP_SECONDS = 3
_PASSED_ON = (
    *(
        "HOME",
        "USER",
        "LOGNAME",
        "PATH",
        "TZ",
        "TMPDIR",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "LD_LIBRARY_PATH",
    ),
    *(
        "SYSTEMROOT",
        "USERPROFILE",
        "USERNAME",
        "LOCALAPPDATA",
        "TEMP",
        "OPENBLAS_CORETYPE",
        "OPENBLAS_L2_SIZE",
    ),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "HF_HOME", "HF_ENDPOINT", "CLAUDE_CONFIG_DIR"),
)


def daemon_environment() -> dict[str, str]:
    """What it takes to run git and to fetch the model, and no credential."""
    return {
        name: value
        for name, value in os.environ.items()
        if (name.upper() in _PASSED_ON or name.startswith("HF_HUB_"))
        and ("PROXY" not in name.upper() or redact(value) == value)
    }


def record_environment(home: Home) -> None:
    """For daemons that a hook starts. A hook's own environment may be a repository's doing."""
    home.prepare()
    write_atomically(home.environment, json.dumps(daemon_environment()).encode())


class _Proxy:
    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, method)


class Client:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.memories = cast("Memories", _Proxy(partial(self._call, "memories")))
        self.companion = cast("Companion", _Proxy(partial(self._call, "companion")))
        self.rulebook = cast("Rulebook", _Proxy(partial(self._call, "rulebook")))
        self.upkeep = cast("Upkeep", _Proxy(partial(self._call, "upkeep")))
        self.library = cast("Library", _Proxy(partial(self._call, "library")))
        self.profiles = cast("Profiles", _Proxy(partial(self._call, "profiles")))
        self.pages = cast("Pages", _Proxy(partial(self._call, "pages")))
        self.worker = cast("Worker", _Proxy(partial(self._call, "worker")))
        self.meter = cast("Meter", _Proxy(partial(self._call, "meter")))
        self.service = cast("Service", _Proxy(partial(self._call, "service")))

    def stop(self) -> bool:
        """Whether there was a daemon. On return there is none."""
        if not self.home.run.is_dir():
            return False
        # One that is starting cannot hear us yet.
        deadline = time.monotonic() + START_SECONDS
        while self._is_starting() and time.monotonic() < deadline:
            time.sleep(0.02)
        try:
            listed = self.home.endpoint.read_bytes()
        except FileNotFoundError:
            return False
        if self._is_free(0):
            return False
        hook.exchange(str(self.home.root), ["stop"], b"", time.monotonic() + STOP_SECONDS)
        if not self._is_free(STOP_SECONDS):
            # Each new owner clears the endpoint, so while it stands, its process is the owner.
            with suppress(FileNotFoundError):
                if self.home.endpoint.read_bytes() == listed:
                    system.kill(int(listed.split()[0]))
                    self._is_free(STOP_SECONDS)
        return True

    def _is_starting(self) -> bool:
        claim = hook.claim_start(str(self.home.root))
        if claim is not None:
            os.close(claim)
        return claim is None

    def _is_free(self, patience: float) -> bool:
        with suppress(Occupied), self.home.owned(patience):
            return True
        return False

    def _call(self, target: str, method: str, /, *args: Any, **kwargs: Any) -> Any:
        root = str(self.home.root)
        request = partial(hook.exchange, root, ["call", target, method], codec.encode([args, kwargs]), None)
        reply = request()
        if reply is None:
            self.home.prepare()
            if hook.await_daemon(root, daemon_environment(), time.monotonic() + START_SECONDS):
                reply = request()
        if reply is None:
            raise BackstoryError(f"The daemon did not start. The end of {self.home.log} says why.")
        if not reply:
            raise BackstoryError("The daemon gave no answer. Run `backstory stop`, then try again.")
        result = codec.decode(reply[1:])
        if isinstance(result, BackstoryError):
            raise result
        return result
