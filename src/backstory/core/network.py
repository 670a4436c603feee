"""Makes our HTTP clients, and chooses each request's proxy. Import it late, since httpx2 is slow to load.

httpx2 would send loopback requests to the proxy too, and it fails on any proxy variable that it cannot use, even
where the request does not need it.
"""

import ipaddress
import os
import re
import socket
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx2

_PROXY_KINDS = ("http", "https", "all")
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


class ProxyFailure(httpx2.ConnectError):
    """The message is for the user. It never holds the proxy's address, which may hold a password."""


def client(**options: Any) -> httpx2.Client:
    return httpx2.Client(transport=_Router(), **options)


def has_proxy() -> bool:
    return not urllib.request.getproxies().keys().isdisjoint(_PROXY_KINDS)


def environment_for(url: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment for a program that calls `url`, with no proxy for loopback, as some ignore NO_PROXY."""
    try:
        host = httpx2.URL(url).host
    except httpx2.InvalidURL:
        host = ""
    if not is_loopback(host):
        return dict(environment)
    proxies = [f"{kind}_proxy" for kind in _PROXY_KINDS]
    direct = {name: value for name, value in environment.items() if name.lower() not in proxies}
    # The program's own settings may name a proxy too.
    exempt = ",".join(filter(None, (environment.get("no_proxy") or environment.get("NO_PROXY"), host)))
    return direct | {"NO_PROXY": exempt, "no_proxy": exempt}


def is_loopback(host: str) -> bool:
    name = host.lower().removesuffix(".")
    if address := _ip_address(name):
        return address.is_loopback or address.is_unspecified
    return name == "localhost" or name.endswith(".localhost")


class _Router(httpx2.BaseTransport):
    """Chooses a proxy or none for each request, since a redirect can lead to another host."""

    def __init__(self) -> None:
        self._by_proxy: dict[httpx2.URL | None, httpx2.HTTPTransport] = {}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        proxies = urllib.request.getproxies()
        kind = next((kind for kind in (request.url.scheme, "all") if proxies.get(kind)), None)
        if kind is None or is_loopback(request.url.host) or _is_exempt(request.url, proxies.get("no", "")):
            return self._transport(None).handle_request(request)
        source, host = _source_of(kind), request.url.host
        if not (proxy := _usable(proxies[kind])):
            raise ProxyFailure(
                f"The proxy in {source} cannot be used. Set it to http://HOST:PORT or socks5://HOST:PORT, unset it, "
                f"or add {host} to NO_PROXY. Then run `backstory setup` again."
            )
        try:
            return self._transport(proxy).handle_request(request)
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            raise ProxyFailure(
                f"{host} cannot be reached through the proxy in {source} ({type(error).__name__}). "
                f"Check that proxy, or add {host} to NO_PROXY."
            ) from error

    def close(self) -> None:
        for transport in self._by_proxy.values():
            transport.close()

    def _transport(self, proxy: httpx2.URL | None) -> httpx2.HTTPTransport:
        """Returns the transport for this proxy. It reads SSL_CERT_FILE and SSL_CERT_DIR by itself."""
        return self._by_proxy.get(proxy) or self._by_proxy.setdefault(proxy, httpx2.HTTPTransport(proxy=proxy))


def _usable(proxy: str) -> httpx2.URL | None:
    try:
        url = httpx2.URL(proxy.strip() if "://" in proxy else f"http://{proxy.strip()}")
        url.raw_host.decode().encode("idna")  # The socket will encode it this way too.
    except (httpx2.InvalidURL, ValueError):
        return None
    if url.scheme == "socks":  # GNOME writes it this way.
        url = url.copy_with(scheme="socks5h")
    has_address = re.fullmatch(r"[\w.:-]+", url.host) and 0 <= (url.port or 0) < 2**16
    return url if url.scheme in _PROXY_SCHEMES and has_address else None


def _source_of(kind: str) -> str:
    names = (f"{kind}_proxy", f"{kind}_proxy".upper())
    return next((name for name in names if os.environ.get(name)), "the system's settings")


def _is_exempt(url: httpx2.URL, no_proxy: str) -> bool:
    """Tells whether NO_PROXY covers the URL. An entry is `*`, a network, or a domain, and may name a port."""
    port, address = url.port or (443 if url.scheme == "https" else 80), _ip_address(url.host)
    spellings = (url.host, f"{url.host}:{port}", f"[{url.host}]", f"[{url.host}]:{port}")
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.rpartition("://")[2].lstrip("*.")
        if entry == "*" or any(f".{spelling}".endswith(f".{name}") for spelling in spellings):
            return True
        with suppress(ValueError):
            if address and address in ipaddress.ip_network(name, strict=False):
                return True
    return False


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(OSError, ValueError):
        return ipaddress.IPv4Address(socket.inet_aton(host))  # It reads `127.1` too, as a connection would.
    with suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return address.ipv4_mapped or address
    return None
