"""The fake secrets are put together here, so that no scanner takes this file for a leak."""

import random
import string

import pytest

from backstory.text.redact import MARK, redact, secrets_in
from tests.redaction import SETS, cases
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


# Of each set. A few texts give away too little to be sure of, whatever value is drawn.
MOST_WRONG = 0.02


def drawn(name, kind):
    return [case for seed in range(3) for case in cases(name, kind, seed)]


@pytest.mark.parametrize("name", SETS)
def test_nearly_every_hard_secret_is_redacted(name):
    secrets = drawn(name, "secrets")

    missed = [case.text for case in secrets if case.leaks_in(redact(case.text))]

    assert len(missed) <= MOST_WRONG * len(secrets), missed


@pytest.mark.parametrize("name", SETS)
def test_nearly_every_hard_harmless_text_stays(name):
    harmless = drawn(name, "harmless")

    changed = [case.text for case in harmless if redact(case.text) != case.text]

    assert len(changed) <= MOST_WRONG * len(harmless), changed


def test_redacting_twice_changes_nothing_however_texts_are_cut_and_joined():
    chance = random.Random(3)
    texts = [case.text for name in SETS for kind in ("secrets", "harmless") for case in cases(name, kind)]
    for _ in range(1000):
        pieces = (text[chance.choice([0, chance.randrange(len(text))]) :] for text in chance.sample(texts, 4))
        once = redact(chance.choice(["", " ", "\n", ", "]).join(pieces))

        assert redact(once) == once


@pytest.mark.parametrize(
    "template",
    [
        "here's my twilio key: {}, thanks",
        "sqlcmd -S db -U sa -P '{}' -i init.sql",
        "echo {} | sudo -S apt update",
        "db:\n  password:\n    {}\n  host: db",
        "creds are admin / {}.",
        "İİİ Passwort: {} bitte",
        "数据库密码：{}，请连接",
        "Cookie: sid={}; Path=/",
        "| user | Password |\n|---|---|\n| ada | {} |",
    ],
)
def test_only_the_value_goes(template):
    value = fake(32, "0123456789abcdef")

    assert redact(template.format(value)) == template.format(MARK)
    assert secrets_in(template.format(value)) == {value}


def test_the_password_of_a_pair_is_known_by_itself():
    value = fake(12)

    assert value in secrets_in(f'BASIC_AUTH="ada:{value}"')


def test_private_text_is_known_whole_and_by_its_values():
    value = fake(12)

    assert secrets_in(f"a <private> the door opens with {value}. </private> b") == {
        f"the door opens with {value}.",
        value,
    }
    assert secrets_in("<private>Bob</private> and <private>a</private>") == {"Bob"}


@pytest.mark.parametrize("value", ["postgres", "admin", "changeme", "localhost", "test", "abc", "1234"])
def test_a_stock_or_short_password_is_redacted_only_where_it_is_labelled(value):
    assert redact(f"DB_PASSWORD={value}") == f"DB_PASSWORD={MARK}"
    assert secrets_in(f"DB_PASSWORD={value}") == set()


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
