"""Finds the words that announce a secret, and says how strongly each does."""

import string
from collections.abc import Iterator
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from backstory.text.redact.spans import Pattern, one_of


class Kind(IntEnum):
    """From the label that vouches for any value to the one that vouches for fewest."""

    PASSWORD = auto()  # A word will do.
    SECRET = auto()  # client_secret, api key: a word will do, in a setting.
    PASS = auto()  # pass, pw, clave: these have other meanings, so the value must look like a password.
    TOKEN = auto()  # token, authorization: code is full of these, so the value must not look like a name.
    LOGIN = auto()  # creds, login: a user and a password follow.
    PIN = auto()  # Digits follow.
    KEY = auto()  # key, salt, session: the value must be long and random.


class Label(NamedTuple):
    kind: Kind
    name: str  # The whole identifier, as written.
    start: int
    end: int


_PASSWORD_ABROAD = (
    "passwort|kennwort|contraseña|contrasena|mot de passe|mot_de_passe|motdepasse|senha|palavra-passe|parola|wachtwoord"
    "|hasło|hasła|haslo|heslo|lösenord|losenord|passord|adgangskode|kodeord|salasana|jelszó|jelszav|jelszo|şifre|sifre"
    "|lozinka|parolă|kata sandi|kata laluan|mật khẩu|mat khau|contrasenya|парол|лозинка|κωδικ|密码|密碼|口令|パスワード"
    "|パスフレーズ|비밀번호|비밀 번호|비번|암호|패스워드|รหัสผ่าน|पासवर्ड|পাসওয়ার্ড|كلمة المرور|كلمة السر|كلمة مرور|رمز عبور|گذرواژه|סיסמ"
)
_TOKEN_ABROAD = "jeton|geheimnis|secreto|segredo|segreto|токен|секрет|密钥|秘钥|密鑰|金鑰|令牌|凭证|授权码|トークン|シークレット|토큰|시크릿"
_KEY_ABROAD = "schlüssel|clé|clef|llave|chave|chiave|sleutel|klucz|nyckel|anahtar|kunci|khóa|ключ|キー|鍵|키|مفتاح|מפתח"
_LOGIN_ABROAD = (
    "zugangsdaten|anmeldedaten|credenciales|credenciais|credenziali|identifiants|inloggegevens|логин|учётные|учетные"
    "|доступ|账号|帐号|账户|帳號|アカウント|ログイン|계정"
)
_PIN_ABROAD = "geheimzahl|пин|验证码|暗証番号"
# "For Datadog use VALUE" names no key. These vendors' keys have no form of their own.
_VENDORS = (
    "twilio|datadog|mailgun|algolia|pagerduty|openweather|cloudflare|deepgram|elevenlabs|assemblyai|pinecone|cohere"
    "|mistral|wandb|postmark|browserstack|serpapi|rapidapi|newsapi|tmdb|bugsnag|rollbar|mixpanel|opsgenie"
)
_OTHER_WORDS = {
    word: kind
    for words, kind in (
        (_PASSWORD_ABROAD, Kind.PASSWORD),
        (_TOKEN_ABROAD, Kind.TOKEN),
        (_KEY_ABROAD, Kind.KEY),
        (_VENDORS, Kind.KEY),
        (_LOGIN_ABROAD, Kind.LOGIN),
        (_PIN_ABROAD, Kind.PIN),
        ("clave|mdp", Kind.PASS),
    )
    for word in words.split("|")
}
_STEMS = [
    "pass",
    "pw",
    "psw",
    "psk",
    "p/w",
    "secret",
    "token",
    "key",
    "cred",
    "auth",
    "bearer",
    "pin",
    "otp",
    "cvv",
    "cvc",
    "salt",
    "pepper",
    "sess",
    "cookie",
    "licen",
    "hmac",
    "jwt",
    "login",
    "log in",
    "logon",
    "logged in",
    "signin",
    "sign in",
    "sign-in",
    "sign_in",
    "account",
    "pat",
    "code",
    "appid",
]
_REST_OF_NAME = r"(?!(?<=pat)[a-z])([a-z\d_]{0,60}+(?:[.-][a-z\d_]{1,30}+){0,6}+)"
_STEM = Pattern(f"(?:{one_of([*_STEMS, *_OTHER_WORDS])}){_REST_OF_NAME}")
_ASCII_STEM = Pattern(f"(?:{one_of(filter(str.isascii, [*_STEMS, *_OTHER_WORDS]))}){_REST_OF_NAME}")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_PART = Pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

# Matched against the end of a name's words, joined by spaces.
_KINDS = Pattern(
    r"""(?x) (?:^|[ ]) (?:
      (?P<PASSWORD> \w*pass[ ]?(?:word|wd|wrd|phrase|code) | (?!(?:old|get)[ ]pwd)\w++[ ](?:pwd?|psw|pswd|psk) | psk | pswd
        | (?:db|sql|mysql|pg|root|admin|user|smtp|mail|ftp|ssh|redis|ldap|proxy|vpn|wifi|store|key|require|app|my|auth|sudo
          |mongo|become|rpc|bind|database|postgres)[ ]?(?:pass|pwd?) | masterauth )
    | (?P<SECRET> \w*secret | secret[ ]key[ ]base | (?:\w*api|access|secret|private|priv|signing|encryption|master|account
        |auth|app|client|licen[cs]e|subscription|shared|preshared|service|role|admin|product|activation)[ ]?key(?:[ ]data)? )
    | (?P<PASS> (?!(?:by|com|sur|tres|over|under|encom|multi|low|high|band|sub|render)pass)\w*pass | \w*pwd? | psw | p[ ]w | passwords )
    | (?P<TOKEN> \w*token | authorization | auth | bearer | jwt | secrets | api[ ]?keys | secret[ ]id )
    | (?P<LOGIN> creds? | credentials? | log[ ]?[io]n | logins | logged[ ]in | sign[ ]?in | account )
    | (?P<PIN> pin(?:[ ]?code|[ ]number)? | t?otp | cv[vc]
        | (?:recovery|backup|access|security|verification|unlock|door|fa|mfa)[ ]code )
    | (?P<KEY> (?!(?:mon|hot|tur|don|hoc|joc|whis)key)\w*keys? | appid | tokens | salt | pepper | hmac | pat | cookie | licen[cs]e | \w*sess(?:ion)?id | session )
    )$"""
)
# DB_PASSWORD_PROD names a password. DB_PASSWORD_FILE and passwordInput do not.
_QUALIFIER = Pattern(
    r"(?: (?:prod|production|staging|stage|dev|test|live|local|qa|old|new|admin|root|value|plain|raw|hex|b|base|v"
    r"|primary|secondary|confirm|confirmation|db|ro|rw|string))+$"
)
_ABOUT_A_SECRET = frozenset(
    [
        "file",
        "path",
        "dir",
        "url",
        "uri",
        "endpoint",
        "name",
        "id",
        "arn",
        "type",
        "header",
        "field",
        "ttl",
        "timeout",
        "expiry",
        "expires",
        "expiration",
        "lifetime",
        "length",
        "count",
        "limit",
        "budget",
        "size",
        "prefix",
        "seconds",
        "minutes",
        "hours",
        "days",
        "ms",
        "policy",
        "stdin",
        "env",
        "enabled",
        "required",
        "min",
        "max",
        "regex",
        "pattern",
        "method",
        "mode",
        "provider",
        "algorithm",
        "alg",
        "version",
        "ref",
        "rounds",
        "label",
        "error",
        "domain",
        "host",
        "user",
        "username",
        "email",
        "issuer",
        "audience",
    ]
)
# Keys and tokens that open nothing.
_NO_SECRET = Pattern(
    r"(?:^| )(?:(?:public|pub|publishable|site|cache|idempotency|primary|foreign|partition|sort|row|object|s|dedupe?|lock"
    r"|host|issue|project|translation|storage|gpg|pgp|routing|unique|lookup|recv) keys?|(?:page|next|continuation|sync"
    r"|cancellation|design|color|eos|bos|pad|unk) token|(?:existing|tls|pull) secret"
    r"|(?:tests?|checks?|builds?|all|first|second|single|one|separate|should|will|to|not|they|we|you|i|now) pass)$"
)


def labels_in(text: str, lowered: str) -> Iterator[Label]:
    for found in (_ASCII_STEM if lowered.isascii() else _STEM).re.finditer(lowered):
        start, end = found.span()
        stem = lowered[start : found.start(1)]
        if not stem.isascii():
            # Scripts without spaces run straight on into the value.
            yield Label(_OTHER_WORDS[stem], stem, start, found.start(1))
            continue
        if start and text[start - 1] in _NAME_CHARACTERS:
            before = text[max(0, start - 50) : start]
            start -= len(before) - len(before.rstrip(_NAME_CHARACTERS))
        name = text[start:end]
        if stem in _OTHER_WORDS and len(found[1]) <= 3 and "_" not in found[1]:
            kind: Kind | None = _OTHER_WORDS[stem]  # With its ending, or in a compound: Datenbankpassworts.
        elif name.lower() in ("key", "keys", "code", "token", "pass") and start > 2 and text[start - 1] == " ":
            # The word before tells an API key from a primary key.
            kind = kind_of(f"{lowered[max(0, start - 16) : start - 1].rpartition(' ')[2]} {name}")
        else:
            kind = kind_of(name)
        if kind:
            yield Label(kind, name, start, end)


def words_of(name: str) -> list[str]:
    return [part.lower() for part in _PART.re.findall(name)]


@lru_cache(maxsize=2048)
def kind_of(name: str) -> Kind | None:
    words = words_of(name)
    joined = _QUALIFIER.re.sub("", " ".join(words))
    if kind := _OTHER_WORDS.get(name.lower()) or _OTHER_WORDS.get(joined.rpartition(" ")[2]):
        return kind
    if _NO_SECRET.re.search(joined):
        return None
    if found := _KINDS.re.search(joined):
        kind = Kind[str(found.lastgroup)]
        return Kind.PASSWORD if kind is Kind.PASS and len(words) > 1 and name.isupper() and "_" in name else kind
    if name.isupper() and not _ABOUT_A_SECRET.intersection(words):
        if "password" in words or any(_OTHER_WORDS.get(word) is Kind.PASSWORD for word in words):
            return Kind.PASS
        if "secret" in words or "token" in words or "key" in words:
            return Kind.TOKEN
    return None
