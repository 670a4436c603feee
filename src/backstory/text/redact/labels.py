"""Finds the words that announce a secret, and says how strongly each does."""

import string
from collections.abc import Iterator
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from backstory.text.redact.spans import Pattern, one_of, word_set


class Kind(IntEnum):
    """Kinds of label, from the one that vouches for any value to the one that vouches for fewest."""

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


# Words of other languages, matched with any ending and inside compounds. Commas part them.
_OTHER_LANGUAGES = {
    Kind.PASSWORD: """
        passwort, kennwort, contraseña, contrasena, contrasenya, mot de passe, mot_de_passe, motdepasse, senha,
        palavra-passe, parola, parolă, wachtwoord, hasło, hasła, haslo, heslo, lösenord, losenord, passord, adgangskode,
        kodeord, salasana, jelszó, jelszav, jelszo, şifre, sifre, lozinka, sandi, kata laluan, nenosiri, mật khẩu,
        mat khau, парол, лозинка, κωδικ, 密码, 密碼, 口令, パスワード, パスフレーズ,
        비밀번호, 비밀 번호, 비번, 암호, 패스워드, รหัสผ่าน, पासवर्ड, পাসওয়ার্ড,
        كلمة المرور, كلمة السر, كلمة مرور, رمز عبور, گذرواژه, סיסמ""",
    Kind.PASS: "clave, mdp",
    Kind.TOKEN: """
        jeton, geheimnis, secreto, segredo, segreto, токен, секрет,
        密钥, 秘钥, 密鑰, 金鑰, 令牌, 凭证, 授权码, トークン, シークレット, 토큰, 시크릿""",
    Kind.LOGIN: """
        benutzer, zugangsdaten, anmeldedaten, usuario, usuário, credenciales, credenciais, credenziali, utilisateur,
        identifiants, inloggegevens, логин, учётные, учетные, доступ,
        用户名, 账号, 帐号, 账户, 帳號, ユーザー名, アカウント, ログイン, 아이디, 계정""",
    Kind.PIN: "geheimzahl, пин, 验证码, 暗証番号",
    Kind.KEY: """
        schlüssel, clé, clef, llave, chave, chiave, sleutel, klucz, nyckel, anahtar, kunci, khóa, ключ, キー, 鍵, 키,
        مفتاح, מפתח""",
}
# "For Datadog use VALUE" names no key, and these vendors' keys have no form of their own.
_VENDORS = word_set("""
    twilio datadog mailgun algolia pagerduty openweather cloudflare deepgram elevenlabs assemblyai pinecone cohere
    mistral wandb postmark browserstack serpapi rapidapi newsapi tmdb bugsnag rollbar mixpanel opsgenie
""")
_OTHER_WORDS = {word.strip(): kind for kind, words in _OTHER_LANGUAGES.items() for word in words.split(",")}
_OTHER_WORDS |= dict.fromkeys(_VENDORS, Kind.KEY)

# Every English label holds one of these. `_KINDS` then judges the whole name.
_STEMS = word_set("""
    pass pasw pw psw psk p/w u/p secret token tok key sk pat appid cred auth bearer pin otp cvv cvc salt pepper cookie
    sessid sessionid session licen hmac jwt login logon signin sign-in sign_in account user username wifi wi-fi unlock
    decrypt access_code
""") | {"log in", "logged in", "sign in", "protected with"}
_STEMS |= {f"{word} code" for word in ("recovery", "backup", "access", "security", "verification", "door", "fa")}
# Path, task, author, mapping, passed: cheaper to pass over here than to look at one by one.
_NO_LABEL = (
    r"(?:(?<=pat|tok)|(?<=sk)|(?<=user))[a-z]|(?<=[a-oq-z]sk)|(?<=user)[_/.#-]|(?<=auth)or(?!i[sz])|(?<=pin)g"
    r"|(?<=session)(?![=_-]|key|tok|sec)|(?<=pass)(?:ed|es|ing)|(?<=키)(?![는가를])[가-힣]"
)
_REST_OF_NAME = rf"(?!{_NO_LABEL})([a-z\d_]{{0,60}}+(?:[.-][a-z\d_]{{1,30}}+){{0,6}}+)"
_STEM = Pattern(one_of([*_STEMS, *_OTHER_WORDS]) + _REST_OF_NAME)
_ASCII_STEM = Pattern(one_of(filter(str.isascii, [*_STEMS, *_OTHER_WORDS])) + _REST_OF_NAME)
_OTHER_LETTER = Pattern(r"[\u00d8-\u1fff\u3040-\ud7af]")
_ENDING = Pattern(r"[^\W\d_]{1,4}+\b")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_PART = Pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

# Matched against the end of a name's words, joined by spaces.
_KINDS = Pattern(
    r"""(?x) (?:^|[ ]) (?:
      (?P<PASSWORD> \w*pass?[ ]?(?:word|wd|wrd|phrase|code) | (?!(?:old|get)[ ]pwd)\w++[ ](?:pwd?|psw|pswd|psk)
        | psk | pswd
        | (?:db|sql|mysql|pg|root|admin|user|smtp|mail|ftp|ssh|redis|ldap|proxy|vpn|wifi|store|key|require|app|my
          |auth|sudo|mongo|become|rpc|bind|database|postgres)[ ]?(?:pass|pwd?) | masterauth )
    | (?P<SECRET> \w*secret | secret[ ]key[ ]base
        | (?:\w*api|access|secret|private|priv|signing|encryption|master|account|auth|app|client|recovery
          |licen[cs]e|subscription|shared|preshared|service|role|admin|product|activation)[ ]?key(?:[ ]data)? )
    | (?P<PASS> (?!(?:by|com|sur|tres|over|under|encom|multi|low|high|band|sub|render)pass)\w*pass
        | \w*pwd? | psw | p[ ]w | password[a-z]{1,3} )
    | (?P<TOKEN> \w*token | (?:auth)?tok | authorization | auth | bearer | jwt | secrets | api[ ]?keys | secret[ ]id )
    | (?P<LOGIN> creds? | credentials? | log[ ]?[io]n | logins | logged[ ]in | sign[ ]?in | account | user(?:name)?
        | u[ ]p | wi[ ]?fi | unlock | protected[ ]with | decrypt )
    | (?P<PIN> pin(?:[ ]?code|[ ]number)? | t?otp | cv[vc]
        | (?:recovery|backup|access|security|verification|door|fa|mfa)[ ]code )
    | (?P<KEY> (?!(?:mon|hot|tur|don|hoc|joc|whis)key)\w*keys? | appid | sk
        | tokens | salt | pepper | hmac | pat | cookie | licen[cs]e | \w*sess(?:ion)?id | session )
    )$"""
)
# DB_PASSWORD_PROD names a password. DB_PASSWORD_FILE and passwordInput do not.
_QUALIFIER = Pattern(
    r"(?: (?:prod|production|staging|stage|dev|test|live|local|qa|old|new|admin|root|value|plain|raw|hex|b|base|v"
    r"|primary|secondary|confirm|confirmation|db|ro|rw|string))+$"
)
_ABOUT_A_SECRET = word_set("""
    file path dir url uri endpoint name id arn type header field ttl timeout expiry expires expiration lifetime
    length count limit budget size prefix seconds minutes hours days ms policy stdin env enabled required min max
    regex pattern method mode provider algorithm alg version ref rounds storage label error domain host user
    username email issuer audience
""")
# Keys and tokens that open nothing.
_NO_SECRET = Pattern(
    r"(?:^| )(?:(?:public|pub|publishable|site|cache|idempotency|primary|foreign|partition|sort|row|object|s|dedupe?"
    r"|lock|host|issue|translation|storage|gpg|pgp|routing|unique|lookup|recv) keys?|(?:page|next|continuation|sync"
    r"|cancellation|public key|design|color|eos|bos|pad|unk) token|(?:existing|tls|pull) secret"
    r"|(?:tests?|checks?|builds?|all|first|second|single|two|compiler|render|can|ll|just|then|one"
    r"|separate|should|will|to|not|they|we|you|i|now) pass)$"
)


def labels_in(text: str, lowered: str) -> Iterator[Label]:
    stems = _STEM if not lowered.isascii() and _OTHER_LETTER.re.search(lowered) else _ASCII_STEM
    for found in stems.re.finditer(lowered):
        start, end = found.span()
        stem = lowered[start : found.start(1)]
        if not stem.isascii():
            # Scripts without spaces run straight on into the value. Others may add an ending: пароль, şifresi.
            ending = _ENDING.re.match(lowered, found.start(1)) if stem[0] < "\u0600" else None
            yield Label(_OTHER_WORDS[stem], stem, start, ending.end() if ending else found.start(1))
            continue
        if start and text[start - 1] in _NAME_CHARACTERS:
            before = text[max(0, start - 50) : start]
            start -= len(before) - len(before.rstrip(_NAME_CHARACTERS))
        name = text[start:end]
        if stem in _OTHER_WORDS and len(found[1]) <= 3 and "_" not in found[1]:
            kind: Kind | None = _OTHER_WORDS[stem]  # With its ending, or in a compound: Datenbankpassworts.
        elif name.lower() in ("key", "keys", "token", "pass") and start > 2 and text[start - 1] == " ":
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
