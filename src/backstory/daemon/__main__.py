"""`python -m backstory.daemon DATA_FOLDER`, as `hook.start_daemon` runs it."""

import gc
import logging
import logging.handlers
import os
import sys
import threading
from pathlib import Path

from backstory import hook
from backstory.core import system
from backstory.core.errors import Occupied
from backstory.core.home import Home
from backstory.daemon import failed_starts
from backstory.text.redact import redact

# Long enough for the daemon that this one replaces to end.
HANDOVER_SECONDS = 2
LOG_BYTES = 1_000_000
log = logging.getLogger("backstory")


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def _start_log(home: Home) -> None:
    handler = logging.handlers.RotatingFileHandler(
        home.log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8", errors="replace", delay=True
    )
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(handler)
    log.setLevel(logging.INFO)
    threading.excepthook = lambda failure: log.error("A thread failed", exc_info=failure.exc_value)


def _announce_ready() -> None:
    """Releases stdin, which is the claim to start the daemon, and stdout, the pipe that the starter watches."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(nothing, descriptor)


def main(home: Home) -> None:
    build = hook.build()
    system.keep_new_files_private()
    system.tune_for_recall()
    with home.owned(HANDOVER_SECONDS):
        from backstory.daemon.requests import Daemon
        from backstory.daemon.server import Server

        daemon = Daemon(home)
        daemon.start()
        gc.freeze()
        server = Server(home, daemon, build)
        failed_starts.clear(home)
        _announce_ready()
        server.run()
        daemon.close()
        os._exit(0)  # With the lock still held, so that no thread writes after the next owner has begun.


if __name__ == "__main__":
    data = Home(Path(sys.argv[1]))
    _start_log(data)
    try:
        main(data)
    except Occupied as error:
        log.warning("%s", error)
    except Exception as error:
        failed_starts.note(data, error)
        log.exception("The daemon could not run")
