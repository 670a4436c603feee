"""Sets up the model hub's client to go by our choice of proxy."""

import os
from functools import cache


def prepare() -> None:
    """Sets up the hub's client. Call it before that client is imported."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants

    from backstory.core import network

    _use_our_client()
    if network.has_proxy():
        # Xet downloads go through a native client, which reads the proxy variables in its own way.
        constants.HF_HUB_DISABLE_XET = True


def proxy_failure(error: BaseException | None) -> str | None:
    """Returns a message for the user if the proxy caused this error. The hub's client wraps that in its own."""
    from backstory.core import network

    while error and not isinstance(error, network.ProxyFailure):
        error = error.__cause__
    return str(error) if error else None


@cache
def _use_our_client() -> None:
    """Gives the hub our client, only once, since that closes the client that another download may be using."""
    from huggingface_hub import set_client_factory
    from huggingface_hub.utils._http import hf_request_event_hook

    from backstory.core import network

    # This mirrors the hub's own client. The hook is what honours HF_HUB_OFFLINE.
    hooks = {"request": [hf_request_event_hook]}
    set_client_factory(lambda: network.client(event_hooks=hooks, follow_redirects=True, timeout=None))
