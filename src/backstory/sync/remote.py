"""Calls a memory server: Backstory's or Hindsight's."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from backstory.core.errors import BackstoryError, NotFound, Outage

PAGE = 100


def bank_path(bank: str, rest: str = "") -> str:
    return f"/v1/default/banks/{quote(bank, safe='').replace('.', '%2E')}{rest}"


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        if not url.startswith(("http://", "https://")) or "@" in url or not (token or "").isascii():
            raise BackstoryError(
                "A server's address begins with http:// or https://, and its token goes apart from it."
            )
        from backstory.core import network  # A daemon with no server need not load it.

        self.url = url.rstrip("/")
        self._client = network.client(headers={"Authorization": f"Bearer {token.strip()}"} if token else {})

    def call(self, method: str, path: str, body: Any = None, *, seconds: float = 120, **query: Any) -> Any:
        try:
            return json.loads(self.raw(method, path, body, seconds=seconds, **query))
        except ValueError:
            raise Outage(f"{self.url} is not answering as a memory server does.") from None

    def raw(self, method: str, path: str, body: Any = None, *, seconds: float = 120, **query: Any) -> bytes:
        """Returns a reply's body. Raises Outage for all that another try may cure, including a refused token."""
        import httpx2

        from backstory.core import network

        try:
            reply = self._client.request(method, self.url + path, json=body, params=query or None, timeout=seconds)
            if reply.is_success:
                return reply.content
        except network.ProxyFailure as error:
            raise Outage(str(error)) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise Outage(f"{self.url} is not answering ({type(error).__name__}).") from None
        status = reply.status_code
        if status in (401, 403):
            raise Outage(f"{self.url} refuses the token ({status}). Get one for this bank from whoever runs it.")
        kind = NotFound if status == 404 else BackstoryError if status in (400, 409, 413, 422) else Outage
        raise kind(f"{self.url} answered with an error ({status} {' '.join(reply.text.split())[:300]}).")

    def every(self, path: str, key: str = "items", **query: Any) -> Iterator[dict[str, Any]]:
        offset = 0
        while items := (page := self.call("GET", path, limit=PAGE, offset=offset, **query))[key]:
            yield from items
            if (offset := offset + len(items)) >= page.get("total", 0):
                return
