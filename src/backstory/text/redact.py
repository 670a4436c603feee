"""Removes secrets from text. Every pattern is anchored or bounded, so the time taken is linear."""

import re

MARK = "[redacted]"

_PRIVATE_TAG = re.compile(r"<(/?)private\s*+>", re.IGNORECASE)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]|-(?!----))*+-----END [A-Z0-9 ]{0,50}-----"
    # Cut off before its end: take the lines that look like key material.
    r"|(?:(?:\s|\\[nr])++(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info): \S++))*+)"
)
_VENDOR_TOKEN = re.compile(
    r"""(?:(?<![A-Za-z0-9_-])|(?<=\\n))(?:
        sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}+ | sk-(?=[\w-]{0,60}[0-9A-Z])[\w-]{20,}+
      | [sr]k_(?:live|test)_\w{10,}+ | whsec_[\w+/=]{16,}+
      | gh[pousr]_\w{20,}+ | github_pat_\w{20,}+ | gl(?:pat|rt|dt|ptt|cbt)-[\w.-]{16,}+
      | (?:xox[a-z]|xapp)-[\w-]{10,}+
      | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}
      | AIza[\w-]{30,}+ | ya29\.[\w.-]{20,}+ | GOCSPX-[\w-]{20,}+
      | (?:hf|npm|gsk|r8|sbp|ntn|lin_api|do[opr]_v1|shp(?:at|ss|ca|pa)|secret|figd|sntryu)_[A-Za-z0-9]{28,}+
      | (?:bst_|pypi-Ag|xai-|pplx-|nvapi-|tskey-|dckr_pat_|sb_secret_|glsa_|sntrys_)[\w=-]{24,}+
      | (?:hv[sb]\.|ATATT|PMAK-)[\w=-]{24,}+
      | dapi[0-9a-f]{32} | key-[0-9a-f]{32} | AGE-SECRET-KEY-1[A-Z0-9]{20,}+
      | SG\.[\w-]{16,}+\.[\w-]{16,}+
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
      | (?:bot)?\d{8,12}:AA[\w-]{30,}+
    )""",
    re.VERBOSE | re.ASCII,
)
_SAME_COMMAND = r"(?:\\\n|[^\n|;]){0,300}?"
# In each of these the first group stays and the rest goes.
_AFTER_A_MARKER = [
    re.compile(pattern)
    for pattern in (
        r"(://[^\s:/@]{0,100}+:)(?!\d{1,5}(?:[/?#,\"']|\s|$)|[$<{\[])\S{1,200}?(?=@[^\s@/]{1,255}+(?!@))",
        r"(://)[\w-]{20,200}+(?=@)",
        r"(hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/)[\w/-]{20,}+",
        r"(?i)(authorization\\?[\"']?\s?[:=]\s?\\?[\"']?(?:bearer|basic|token|apikey) )[\w.~+/=-]{6,}+",
        r"(Bearer )(?=[\w.~+/=-]{0,80}\d)[\w.~+/=-]{12,}+",
        r"(Cookie: )[\w.-]{1,80}+=[^\r\n\"']++",
        r"([?&](?:sig|signature|X-Amz-Signature|X-Goog-Signature|key)=)[\w%+/=.-]{16,}+",
        rf"(curl\b{_SAME_COMMAND}\s(?:-u ?|--user[ =])[\"']?[^\s:]{{0,100}}+:)(?!\$)[^\s\"']++",
        rf"((?:mysql|mariadb)\w{{0,8}}\b{_SAME_COMMAND}\s-p)(?!\$)\S++",
        rf"(gh secret set\b{_SAME_COMMAND}\s(?:-b|--body)[ =])(?![\"']?\$)(?:\"[^\"\n]*+\"|'[^'\n]*+'|\S++)",
        rf"((?:sshpass|docker login{_SAME_COMMAND})\s-p ?|redis-cli{_SAME_COMMAND}\s-a )(?![\"']?\$)\S++",
        r"(?i)((?:identified by|(?:with|encrypted|login) password) ')[^'\n]{1,200}+",
        r"(?i)(<(?:password|secret|token|apikey)>)[^<\s]{1,200}+(?=</)",
    )
]
_LABEL = r"pass(?:word|wd|phrase)?|pwd?|secret|token|credentials?|auth|key"
_LABELLED = re.compile(
    rf"""(?<![\w.-])
    (?P<name>(?:api|access|secret|private|signing|encryption|master|auth)[ ]key\b
      | (?=[\w.-]{{0,80}}?(?:{_LABEL}))[\w.-]{{1,100}}+)
    (?P<link>["']?,?\s{{1,40}}+["']?value["']?:[ ]?                   # The name and the value are two fields.
      | (?-i:(?<=[A-Z]))["'],[ ]?(?:default=)?(?=["'](?-i:(?![A-Z_]++["'])))  # getenv("NAME", "default")
      | [^\n”]{{0,80}}”:[ ]                                           # The answer to the agent's question.
      | (?:[ ]is)?:[ ]?\n\s{{0,10}}+(?:```\w{{0,10}}\n)?(?=[^\s:]++[ ]?(?:\n|$))  # Alone on the next line.
      | \\?["'`]?\]?\*{{0,2}}(?::[ ]?(?:str|string)(?=[ ]=))?[ \t]{{0,40}}+(?:=>|:=|=(?!=)|:(?!:)|：)
        (?:\*\*)?[ \t]{{0,40}}+
      | (?:[ ](?:for|of|to|on)(?:[ ][\w.@/-]{{1,40}}+){{1,4}}?)?[ ](?:is|was)(?:[ ]now)?:?[ ]
      | [ ]to[ ]
      | [ ])
    (?=(?P<value>\\?"[^"\n]{{1,2000}}+" | '[^'\n]{{1,2000}}+' | `[^`\n]{{1,2000}}+` | \S{{1,2000}}+))""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_IN_A_SENTENCE = re.compile(r" (?:is|was|to)\b|”|:\s?\n")
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD_WORD = re.compile(r"(?:password|passwd|passphrase)$|^(?:pass|pwd?)$")
_SECRET_WORD = re.compile(r"(?:secret|token|credentials?|apikey|accesskey|secretkey|privatekey)$")
_SECRET_KEYS = {"api", "access", "secret", "private", "signing", "encryption", "master", "account", "auth"}
# SECRET_NAME and token_url are about a secret without being one.
_ABOUT_A_SECRET = {
    *("file", "path", "dir", "url", "uri", "endpoint", "name", "id", "arn", "type", "header", "field"),
    *("ttl", "timeout", "expiry", "lifetime", "length", "count", "limit", "budget", "size", "prefix"),
    *("seconds", "minutes", "hours", "days", "ms", "policy", "stdin", "env", "enabled", "required"),
}
_REFERENCE = re.compile(
    r"\$[{(]|\$[A-Z_][A-Z0-9_]*(?![^\s/:\"'])|\$[a-z_]+$|%\w+%|\{\{|\{\w+\}|<[\w -]+>|\[redacted|\*{3}|\.{3}|…|~/|\./"
    r"|(?i:true|false|null|none|nil|undefined|str|string|bool|int|required|optional)$"
)
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[]|(?:[A-Za-z_]+\??\.)+[A-Za-z_]+!?$|(?:await|new)$")
# After a colon, `Summer(2024)` and `john.smith` are passwords, and `user.password` is not.
_NOT_QUITE_CODE = re.compile(r"[A-Z][a-z]+\(\d{4}|(?!.*(?i:pass|pw|secret|env|string|value|self|this))[a-z]+\.[a-z]+$")
_UUID_OR_HASH = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{40}", re.IGNORECASE)
_TABLE = re.compile(r"^\|[^\n]*+\n\|[-:| ]++(?:\n\|[^\n]*+)++", re.MULTILINE)
_SECRET_HEADING = re.compile(r"(?i)pass(?:word|phrase)?|secret|token|(?:api|secret|access) ?key")
_LONG_RUN = re.compile(r"(?<![\w+/-])[\w+/-]{32,}+={0,2}", re.ASCII)
_WORDLIKE = re.compile(r"[a-z]{4,}|[A-Z]{5,}|[0-9a-f]{8,}")


def redact(text: str) -> str:
    text = _without_private(text)
    text = _PRIVATE_KEY.sub(MARK, text)
    text = _VENDOR_TOKEN.sub(MARK, text)
    for pattern in _AFTER_A_MARKER:
        text = pattern.sub(rf"\g<1>{MARK}", text)
    text = _TABLE.sub(_without_secret_columns, _without_labelled(text))
    return _LONG_RUN.sub(lambda run: MARK if _looks_random(run[0]) else run[0], text)


def _without_private(text: str) -> str:
    """Tags may nest, and one left open hides the rest."""
    kept, start, depth = [], 0, 0
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            if depth == 0:
                kept += [text[start : tag.start()], MARK]
            depth += 1
        elif depth:
            depth -= 1
            start = tag.end()
    return "".join(kept) + ("" if depth else text[start:])


def _without_secret_columns(table: re.Match[str]) -> str:
    heading, rule, *rows = (line.split("|") for line in table[0].split("\n"))
    secret = [place for place, name in enumerate(heading) if _SECRET_HEADING.fullmatch(name.strip(" *`"))]
    rows = [
        [f" {MARK} " if place in secret and cell.strip() else cell for place, cell in enumerate(row)] for row in rows
    ]
    return "\n".join("|".join(row) for row in (heading, rule, *rows))


def _without_labelled(text: str) -> str:
    kept, start = [], 0
    for found in _LABELLED.finditer(text):
        if found.start() < start:
            continue
        value, begin = found["value"], found.start("value")
        quote = 2 if value.startswith('\\"') else 1
        quoted = value[quote - 1] in "\"'`" and len(value) > 2 and value[-1] == value[quote - 1]
        if quoted:
            value, begin = value[quote:-quote], begin + quote
        else:
            value = value.rstrip(",;.)}\"'`")
        more_words = text[found.end("value") : found.end("value") + 2].removeprefix(" ")[:1].isalpha()
        if value and _is_secret(found["name"], found["link"], value, quoted, more_words):
            kept += [text[start:begin], MARK]
            start = begin + len(value)
    return "".join(kept) + text[start:]


def _is_secret(name: str, link: str, value: str, quoted: bool, more_words: bool) -> bool:
    parts = [part.lower() for part in _NAME_PART.findall(name)]
    if not parts or parts[-1] in _ABOUT_A_SECRET or _REFERENCE.match(value):
        return False
    # PASSWORD_PROD names a secret; in code, `passwordInput` does not.
    telling = parts if name.isupper() else parts[-1:]
    is_password = any(map(_PASSWORD_WORD.search, telling)) and name not in ("pass", "PASS", "pwd", "PWD", "pw")
    has_digit = any(character.isdigit() for character in value)
    opaque = len(value) >= 16 and has_digit and re.fullmatch(r"[\w+/=.-]+", value) is not None
    if not (is_password or any(map(_SECRET_WORD.search, telling)) or _names_a_secret_key(parts)):
        if name.lower() in ("pass", "pwd"):
            return "=" in link and not value.startswith("/")
        if parts[-1] == "key" and len(parts) > 1 and quoted and re.fullmatch(r"[0-9a-f]{32}|[0-9a-f]{48,}", value):
            return True
        return name.isupper() and "=" in link and opaque and not _UUID_OR_HASH.fullmatch(value)
    if name.startswith("--") and link in (" ", "="):
        return not value.startswith("-") and (is_password or has_digit or len(value) >= 12)
    if link == "=" and name.isupper():
        return is_password or not (value.isdigit() and len(value) < 8)
    if not quoted and _CODE.match(value) and not (is_password and ":" in link and _NOT_QUITE_CODE.match(value)):
        return False
    if link == " " or _IN_A_SENTENCE.search(link):
        if not is_password:
            return opaque and not (link == " " and _UUID_OR_HASH.fullmatch(value))
        if link == " ":
            return len(value) >= 8 and has_digit and not value.isdigit()
        return quoted or (len(value) >= 6 and re.search(r"[\d!@#$%^&*]|.[A-Z]|-.+-", value) is not None)
    if quoted:
        return is_password or len(value) >= 6
    if value.lower().replace("_", "") in ("".join(parts), parts[-1]):
        return False  # `password=password` passes a variable on.
    if is_password:
        return not (value.isalpha() and value.islower() and more_words and ":" in link)
    return len(value) >= 6 and (has_digit or not more_words or link == "=")


def _names_a_secret_key(parts: list[str]) -> bool:
    return "key" in parts[1:] and parts[parts.index("key", 1) - 1] in _SECRET_KEYS


def _looks_random(run: str) -> bool:
    """An unlabelled key in base 62 or 64. Hashes and UUIDs have one case; names and paths have words."""
    if run.startswith(("sha256-", "sha384-", "sha512-")):
        return False
    upper, lower = sum(map(str.isupper, run)), sum(map(str.islower, run))
    in_words = sum(map(len, _WORDLIKE.findall(run)))
    return min(upper, lower) >= len(run) / 6 and in_words < len(run) * 0.45
