"""The fake secrets are put together here, so that no scanner takes this file for a leak."""

import random
import string

import pytest

from backstory.text.redact import redact
from tests.world import files_holding

randomly = random.Random(12)


def fake(length, alphabet=string.ascii_lowercase + string.digits):
    return "".join(randomly.choices(alphabet, k=length - 1)) + "7"


PREFIXES = (
    "sk-ant-api03- sk-proj- sk- sk_live_ rk_test_ whsec_ ghp_ github_pat_ glpat- xoxb- AIza ya29. GOCSPX- "
    "hf_ npm_ gsk_ xai- pypi-Ag dop_v1_ shpat_ hvs. 123456789:AA"
)
SETTINGS = [
    "PASSWORD={}",
    "export DB_PASSWORD='{}'",
    "PGPASSWORD={} psql",
    "password: {}",
    '{{"password": "{} and more"}}',
    '{{\\"apiKey\\":\\"{}\\"}}',
    "client_secret = {}",
    "aws_secret_access_key = {}",
    "SECRET_KEY_BASE={}",
    "x-api-key: {}",
    "//registry/:_authToken={}",
    'api_key: str = "{}"',
    'config["token"] = "{}"',
    "**Password:** {}",
    "the password is {}",
    "my password for the staging db is {}.",
    "postgres://app:{}@db:5432/app",
    "redis://:p@{}@cache",
    "amqp://app:a/{}@queue",
    "https://example.com/hook?a=1&access_token={}",
    "Server=db;Pwd={};",
    "Authorization: Basic {}",
    "curl -H 'Authorization: Bearer {}'",
    "curl -u admin:{} example.com",
    "mysql -u root -p{}",
    "deploy --token {}",
    "deploy --password={}",
    "CREATE USER app WITH PASSWORD '{}'",
    "Cookie: session={}",
    "api key: {}",
    "secret key = {}",
    "password = '${}'",
    "DB_PW={}",
    "| user | Password |\n|---|---|\n| ada | {} |",
    "set the password to {}",
    "the password is:\n\n{}\n",
    "Password:\n```\n{}\n```",
    "- name: DB_PASSWORD\n  value: {}",
    '{{"name": "DB_PASSWORD", "value": "{}"}}',
    'os.getenv("DB_PASSWORD", "{}")',
    "curl example.com \\\n  -u admin:{}",
    "mysql -h db \\\n  -p{}",
    "gh secret set DEPLOY --body {}",
    "Asked “What is the password of the staging database?”: {}",
    "<private>my {}</private>",
    "<private>a <private>b</private> {}</private>",
    "<PRIVATE>never closed {}",
]
SECRETS = [(template.format(value), value) for template in SETTINGS for value in [fake(14)]]
SECRETS += [(f"use {prefix}{value} here", value) for prefix in PREFIXES.split() for value in [fake(36)]]
SECRETS += [
    (template.format(value), value)
    for template, value in [
        ("id AKIA{}", fake(16, string.ascii_uppercase)),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}", fake(43)),
        ("-----BEGIN RSA PRIVATE" + " KEY-----\n{}\nab==\n-----END RSA PRIVATE KEY-----", fake(64)),
        ("-----BEGIN OPENSSH PRIVATE" + " KEY-----\\n{}", fake(64)),
        ("https://hooks.slack.com/services/T000/B000/{}", fake(24)),
        ("here it is: {}", fake(40, string.ascii_letters + string.digits)),
        ("STRIPE_KEY={}", fake(24)),
        ("PASSWORD={}", "swordfish"),
        ("my API key is {}", fake(32, "0123456789abcdef")),
        ('openai_key = "{}"', fake(32, "0123456789abcdef")),
        ("password: {})", "Summer(2024"),
        ("password: {}", "john.smith"),
        ("password: {}", "tangerine"),
        ("API_KEY={}", "0b9f6c1e-52d4-4c0e-9d57-3f6e1a2b7c8d"),
    ]
]
HARMLESS = [
    "Send the password to the server, and the token to /login.",
    'FIELDS = ["PASSWORD", "EMAIL"]',
    "password: user.password",
    "export DB_PASSWORD=$DB_PASSWORD_PROD",
    "The API key is in the vault.",
    "Fixed in 8c1f2ab, see 3f786850e387550fdab836ed7e6dc881de23001b.",
    "Request f7b65bdc-2b80-4d1e-b66d-6ca2857d1474 timed out.",
    "idempotency_key=f7b65bdc-2b80-4d1e-b66d-6ca2857d1474",
    "max_tokens=1024, token_count = 7, TOKEN_TTL=3600",
    "PASSWORD=$DB_PASSWORD and token: ${{ secrets.TOKEN }}",
    "password = os.environ['PW']; token = await fetchToken(); secret: config.secret",
    "def login(password: str, token: string)",
    "connect(password=password)",
    "The password is stored in the vault, and the token is refreshed hourly.",
    "About the password: it must be long.",
    "http://localhost:3000/@vite/client and git@github.com:acme/shop.git",
    "AbstractSingletonProxyFactoryBean2Configuration in src/main/java/com/Acme/OAuth2Handler",
    "the task-runner-for-nightly-billing-jobs uses sk-learn",
    "PWD=/home/me, tests pass: 19 of 19",
    "docker login --password-stdin registry",
]


@pytest.mark.parametrize(("text", "secret"), SECRETS)
def test_a_secret_is_redacted_and_stays_so(text, secret):
    assert secret not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize("text", HARMLESS)
def test_what_only_looks_like_a_secret_stays(text):
    assert redact(text) == text


def test_no_write_path_leaves_a_secret_in_any_byte(world):
    world.run("config", "set", "debug", "true")
    everything = "\n".join(text for text, _ in SECRETS if "never closed" not in text)
    token = SECRETS[len(SETTINGS)][0]
    talk = world.conversation()
    world.prompt(everything, talk)  # With no daemon up, so by the slow path too.
    for text, _ in SECRETS:
        talk.user(text, gitBranch=token).assistant(text).typed_mid_turn(text)
        talk.call("Bash", command=text).result("x " * 365 + text + " y" * 900, error=True)
    talk.call("Write", file_path=token).result()
    world.hook("Stop", talk)
    world.conversation().user(everything)
    world.run("import", "claude-code")
    memory_id = world.json("retain", "--tag", token, stdin=everything.encode())["memory_ids"][0]
    world.run("edit", memory_id, token)
    world.run("recall", everything)
    assert "Choose another" in world.run("retain", "x", "--bank", token, code=1)

    assert len(world.texts()) > 4 * len(SECRETS)
    written = [path.read_bytes() for path in world.home.root.rglob("*") if path.is_file()]
    assert [secret for _, secret in SECRETS if any(secret.encode() in data for data in written)] == []
    assert files_holding(world.home.root, "[redacted]")
