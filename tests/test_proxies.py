"""Which requests go through a proxy. Every proxy here runs on loopback and leads only to the test's own server."""

import json
import os
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import httpx2
import pytest

from backstory.core import network
from backstory.core.errors import Outage
from backstory.core.settings import LlmSettings
from backstory.models.llm import LanguageModel
from backstory.models.llm.calls import Call, Unavailable
from backstory.sync.remote import Remote

ANSWER = json.dumps({"choices": [{"message": {"content": "{}"}}]}).encode()
ELSEWHERE = "http://memory.test"
UNUSABLE = ["socks4://me:hunter2@127.0.0.1:1", "http://", "http://[", "http://127.0.0.1:port", "127.0.0.1:99999"]


class Origin(BaseHTTPRequestHandler):
    """Passes for a memory server, a model and a hub. Asked for a whole address, it passes for a proxy."""

    def do_HEAD(self):
        self.server.seen.append(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        for name, value in {"Content-Length": len(ANSWER), "ETag": '"e"', "X-Repo-Commit": "a" * 40}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(ANSWER)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Socks(socketserver.BaseRequestHandler):
    def handle(self):
        def read(count):
            return self.request.recv(count, socket.MSG_WAITALL)

        read(read(2)[1])  # The ways to log in.
        self.request.sendall(b"\5\0")
        self.server.seen.append(read(read(5)[4]).decode())
        read(2)  # The port.
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(self.server.leads_to) as onward:
            other = {self.request: onward, onward: self.request}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@contextmanager
def serving(handler, tls=None):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.seen, server.port = True, [], server.server_address[1]
        server.address = f"127.0.0.1:{server.port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)


@pytest.fixture
def origin():
    with serving(Origin) as server:
        yield server


@pytest.fixture
def proxy():
    with serving(Origin) as server:
        yield server


@pytest.fixture
def socks(origin):
    with serving(Socks) as server:
        server.leads_to = origin.server_address
        yield server


def call_server(url):
    return Remote(url, "dummy").call("GET", "/health")


def ask_model(url, provider="openai-compatible"):
    model = LanguageModel(LlmSettings(provider=provider, model="m", base_url=url, api_key="dummy"), dict)
    return model.ask(Call(instructions="", text="", schema={}, max_tokens=9))


def download(url, folder):
    """In a process of its own, since the hub's client reads its variables once. Returns the error."""
    program = """if True:
        import pathlib, sys
        from backstory.core import errors, home
        from backstory.models import files
        try:
            files.fetch(home.Home(pathlib.Path(sys.argv[1])), "test/model")
        except errors.BackstoryError as error:
            print(error)"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": url, "HF_HOME": str(folder / "cache")}
    command = [sys.executable, "-c", program, folder / "data"]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("call", [call_server, ask_model])
@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_only_other_hosts_are_called_through_the_proxy(call, variable, origin, proxy, monkeypatch):
    monkeypatch.setenv(variable, proxy.address)
    for url in (f"http://{origin.address}", f"http://localhost:{origin.port}", ELSEWHERE):
        call(url)

    assert len(origin.seen) == 2
    assert [httpx2.URL(url).host for url in proxy.seen] == ["memory.test"]


def test_loopback_is_known_in_each_spelling():
    own = ["127.8.9.1", "127.1", "LOCALHOST.", "app.localhost", "::1", "::ffff:127.0.0.1", "0.0.0.0", "::"]
    others = ["127.0.0.1.test", "localhost.test", "notlocalhost", "192.0.2.1", "2001:db8::1", ""]

    assert [host for host in (*own, *others) if network.is_loopback(host)] == own


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_proxied"),
    [
        ("*", "memory.test", False),
        ("other.test, memory.test", "a.memory.test", False),
        ("*.test", "memory.test", False),
        ("memory.test:80", "memory.test", False),
        ("192.0.2.0/24", "192.0.2.7", False),
        ("memory.test:81,ory.test,[,.", "memory.test", True),
        ("192.0.2.0/30", "192.0.2.7", True),
    ],
)
def test_no_proxy_exempts_the_hosts_that_it_names(no_proxy, host, is_proxied, origin, proxy, monkeypatch):
    connect = socket.create_connection

    def to_our_servers(address, *more, **options):
        return connect(address if address == proxy.server_address else origin.server_address, *more, **options)

    monkeypatch.setattr(socket, "create_connection", to_our_servers)
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    call_server(f"http://{host}")

    assert (len(proxy.seen), len(origin.seen)) == (is_proxied, not is_proxied)


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_carries_the_calls(scheme, origin, socks, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{socks.address}/")

    assert call_server(ELSEWHERE) and ask_model(ELSEWHERE) and call_server(f"http://{origin.address}")
    assert socks.seen == ["memory.test"] * 2


@pytest.mark.parametrize("value", UNUSABLE)
@pytest.mark.parametrize(("call", "error"), [(call_server, Outage), (ask_model, Unavailable)])
def test_an_unusable_proxy_is_named_and_does_not_matter_for_loopback(value, call, error, origin, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", value)

    assert call(f"http://{origin.address}")
    with pytest.raises(error, match=r"ALL_PROXY cannot be used.*unset it") as raised:
        call(ELSEWHERE)
    assert "hunter2" not in str(raised.value)


def test_a_proxy_that_is_down_is_named(monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{not_listening.getsockname()[1]}")

        with pytest.raises(Outage, match="through the proxy in http_proxy"):
            call_server(ELSEWHERE)


def test_a_model_downloads_through_socks(socks, tmp_path, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks://{socks.address}/")

    assert download(ELSEWHERE, tmp_path) == ""
    assert set(socks.seen) == {"memory.test"}


def test_an_unusable_proxy_stops_only_the_download_that_needs_it(origin, tmp_path, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", UNUSABLE[0])

    assert "ALL_PROXY cannot be used" in download(ELSEWHERE, tmp_path)
    assert download(f"http://{origin.address}", tmp_path) == ""


@pytest.mark.parametrize(("url", "proxies"), [("http://127.0.0.1:9", []), (ELSEWHERE, ["HTTPS_PROXY", "all_proxy"])])
def test_claude_is_given_the_proxy_only_for_another_host(url, proxies, proxy, tmp_path, monkeypatch):
    claude = tmp_path / "claude"
    claude.write_text(f"#!{sys.executable}\nimport json, os\nprint(json.dumps({{'structured_output': [*os.environ]}}))")
    claude.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("HTTPS_PROXY", "all_proxy"):
        monkeypatch.setenv(name, proxy.address)
    given = ask_model(url, "claude-code").parsed()

    assert [name for name in ("HTTPS_PROXY", "all_proxy") if name in given] == proxies


@pytest.mark.skipif(not shutil.which("openssl"), reason="It needs openssl to make a certificate.")
def test_a_certificate_variable_counts_on_loopback(proxy, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)

    with serving(Origin, tls) as server:
        with pytest.raises(Outage):
            call_server(f"https://{server.address}")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert call_server(f"https://{server.address}")
