"""Calls the daemon, starting it if need be."""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory import __version__, hook
from backstory.core.errors import BackstoryError, Occupied, Outage, Unwritable
from backstory.core.home import Home, write_atomically
from backstory.daemon import codec, failed_starts

if TYPE_CHECKING:
    from backstory.service.local import LocalService as _Operations
else:
    _Operations = object

START_SECONDS = 60
STOP_SECONDS = 5
_PASSED_ON = (
    *("HOME", "USER", "LOGNAME", "PATH", "TZ", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *("SYSTEMROOT", "USERPROFILE", "USERNAME", "LOCALAPPDATA", "TEMP"),
    *("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "HF_HOME", "HF_ENDPOINT"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME", "PI_CODING_AGENT_DIR"),
    *("PI_CODING_AGENT_SESSION_DIR", "OPENCODE_DB"),
)


def daemon_environment() -> dict[str, str]:
    """Returns the variables that it takes to run git and to fetch the model, without any credential."""
    from backstory.text.redact import redact

    return {
        name: value
        for name, value in os.environ.items()
        if (name.upper() in _PASSED_ON or name.startswith("HF_HUB_"))
        and ("PROXY" not in name.upper() or redact(value) == value)
    }


def record_environment(home: Home) -> None:
    """Saves the environment for daemons that a hook starts, since a repository may have set the hook's own."""
    home.prepare()
    write_atomically(home.environment, json.dumps(daemon_environment()).encode())
    # The plugin finds this installation through this file.
    write_atomically(
        home.run / "program",
        os.fsencode("\n".join([__version__, sys.executable, str(Path(hook.__file__).with_name("run_hook.py"))])),
    )


class Client(_Operations):
    """Passes each of the service's operations on to the daemon."""

    def __init__(self, home: Home, *, recorded: bool = False) -> None:
        """With `recorded`, a daemon is started as a hook would start it."""
        self.home, self._recorded = home, recorded

    if not TYPE_CHECKING:  # A type checker must still refuse a name that the service lacks.

        def __getattr__(self, name: str) -> Callable[..., Any]:
            if name.startswith("_"):
                raise AttributeError(name)
            return partial(self._call, name)

    def use_tool(self, folder: str, agent: str | None, name: str, *given: Mapping[str, Any]) -> dict[str, Any]:
        """Calls an MCP tool with its arguments and the agent's variables."""
        return dict(self._call("use_tool", folder, agent, name, *given))

    def is_served(self) -> bool:
        """Tells whether `backstory serve` runs in the daemon's place."""
        with suppress(FileNotFoundError):
            return self.home.serving.read_bytes() == self.home.endpoint.read_bytes() and self.is_up()
        return False

    def is_up(self) -> bool:
        return bool(hook.exchange(str(self.home.root), ["ping"], b"", time.monotonic() + STOP_SECONDS))

    def stop(self) -> bool:
        """Stops the daemon, leaves the database as one file, and returns whether a daemon was running."""
        from backstory.core import sqlite_files

        if not self.home.run.is_dir():
            return False
        was_running = self._end_daemon()
        with suppress(Occupied, OSError), self.home.owned():
            sqlite_files.fold_log(self.home.database)
        return was_running

    def _end_daemon(self) -> bool:
        from backstory.core import system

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

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        root = str(self.home.root)
        request = partial(hook.exchange, root, ["call", method], codec.encode([args, kwargs]), None)
        reply = request()
        if reply is None:
            if problem := self.home.write_problem():
                raise Unwritable(problem)
            self.home.prepare()
            environment = (
                hook.recorded_environment(root)
                if self._recorded and self.home.environment.exists()
                else daemon_environment()
            )
            try:
                reply = request() if hook.await_daemon(root, environment, time.monotonic() + START_SECONDS) else None
            except OSError as error:
                raise Outage(failed_starts.reason(self.home) or f"The daemon did not start: {error}.") from None
        if not reply and (problem := failed_starts.reason(self.home)):
            raise Outage(problem)
        if reply is None:
            raise BackstoryError(f"The daemon did not start. The end of {self.home.log} says why.")
        if not reply:
            raise BackstoryError("The daemon gave no answer. Run `backstory stop`, then try again.")
        result = codec.decode(reply[1:])
        if isinstance(result, BackstoryError):
            raise result
        return result
