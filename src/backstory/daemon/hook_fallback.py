"""`python -m backstory.daemon.hook_fallback HOST DATA_FOLDER`: what a hook must have even when no daemon can answer.

That is a rule's denial, and the reason why nothing is recorded. It needs no room in the data folder.
"""

import json
import sys
from pathlib import Path

from backstory import hook
from backstory.core.home import Home
from backstory.daemon import failed_starts
from backstory.daemon.notices import Notices
from backstory.hosts.base import Event, Host
from backstory.hosts.known import HOSTS


def denial(home: Home, host: Host, event: Event) -> str:
    if not event.call:
        return ""
    # A notice has little time, and these imports would take most of it.
    from backstory.service import offline

    return offline.denial(home, host, event)


def main(host: Host, home: Home) -> None:
    if event := host.event(json.load(sys.stdin.buffer), hook.forwarded()):
        problem = failed_starts.reason(home) if event.kind == "prompt" else None
        notices, problems = Notices(home), [problem] if problem else []
        if output := host.reply(event, "", notices.untold(problems), denial(home, host, event)):
            print(json.dumps(output), flush=True)
        notices.mark_as_told(problems)


if __name__ == "__main__":
    main(HOSTS[sys.argv[1]], Home(Path(sys.argv[2])))
