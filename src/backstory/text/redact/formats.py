"""Secrets that are known by their own form, or by that of the file or URL around them."""

from collections.abc import Iterator, Sequence

from backstory.text.redact.spans import Pattern, Scan, Span
from backstory.text.redact.values import EVERYDAY, is_stand_in

_PRIVATE_KEY = Pattern(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]|-(?!----))*+-----END [A-Z0-9 ]{0,50}-----"
    # Cut off before its end: take the lines that look like key material.
    r"|(?:(?:\s|\\[nr])++(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info): \S++))*+)",
    "-----begin",
)
_VENDOR_TOKEN = Pattern(
    r"""(?xa)(?:(?<![A-Za-z0-9_-])|(?<=\\n))(?=[\w.:~+/=$,-]{15})(?:
        sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}+ | sk-(?=[\w-]{0,60}[0-9A-Z])[\w-]{20,}+
      | [sr]k_(?:live|test)_\w{10,}+ | whsec_[\w+/=]{16,}+
      | gh[pousr]_\w{20,}+ | github_pat_\w{20,}+ | gl(?:pat|rt|dt|ptt|cbt)-[\w.-]{16,}+
      | (?:xox[a-z]|xapp)-[\w-]{10,}+
      | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}
      | AIza[\w-]{30,}+ | ya29\.[\w.-]{20,}+ | GOCSPX-[\w-]{20,}+ | 1//0[\w-]{30,}+
      | (?:hf|npm|gsk|r8|sbp|ntn|lin_api|do[opr]_v1|shp(?:at|ss|ca|pa)|secret|figd|sntryu|sk|rubygems|re|rnd|nfp|phx)
        _[A-Za-z0-9]{28,}+
      | (?:bst_|pypi-Ag|xai-|pplx-|nvapi-|tskey-|dckr_pat_|sb_secret_|glsa_|sntrys_|xkeysib-|lsv2_|tvly-|pscale_|NRAK-
        |sq0(?:atp|csp)-|glc_|dp\.(?:st|pt)\.|hv[sb]\.|ATATT|PMAK-)[\w=-]{24,}+
      | (?:dapi|key-|SK|pul-|fc-)[0-9a-f]{32,}+ | [0-9a-f]{32}-us\d{1,2} | AGE-SECRET-KEY-1[A-Z0-9]{20,}+
      | pat[A-Za-z0-9]{14}\.[0-9a-f]{64} | pat-(?:na|eu)\d-[0-9a-f-]{36} | [\w.~-]{3}\dQ~[\w.~-]{30,}+
      | [A-Z\d]{5}(?:-[A-Z\d]{5}){4}(?![\w-])
      | SG\.[\w-]{16,}+\.[\w-]{16,}+
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+ | [MNO][\w-]{23,27}+\.[\w-]{6}\.[\w-]{27,}+
      | (?:bot)?\d{8,12}:AA[\w-]{30,}+
      | \$(?:2[aby]|argon2i?d?|apr1|[56y])\$[\w$./+=,]{20,}+
    )"""
)
# In each of these patterns, the first group is what is removed.
_IN_CONTEXT = (
    Pattern(
        r"://[^\s:/@]{0,100}+(?:@[\w.-]{1,60}+)?:(?!\d{1,5}(?:[/?#,\"']|\s|$)|[<{\[])"
        r"((?:[^\s:]|:(?!//)){1,200}?)(?=@[^\s@/]{1,255}+(?!@))",
        "@",
    ),
    Pattern(r"://([\w-]{20,200}+)(?=:?@)", "@"),
    # Go's MySQL driver, and Oracle's for Java.
    Pattern(r":([^\s:]{1,100}?)@(?:tcp|unix)\(", "@tcp( @unix("),
    Pattern(r"oracle:thin:\w{1,40}+/([^\s@]{1,100}+)@", "oracle:"),
    Pattern(
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/|/webhookb2/"
        r"|hooks\.zapier\.com/hooks/catch/|hc-ping\.com/|infura\.io/(?:ws/)?v3/|alchemy\.com/v2/|quiknode\.pro/"
        r"|/bot/v2/hook/|/with/key/|make\.com/(?=\w{32}))([\w/@-]{12,}+)",
        "hooks. webhook /hook/ make.com hc-ping infura alchemy quiknode /with/key/",
    ),
    Pattern(
        r"[?&](?:sig|[sS]ignature|X-Amz-Signature|X-Goog-Signature|key|code|appid)=([\w%+/=.-]{16,}+)",
        "sig= signature= key= code= appid=",
    ),
    Pattern(r"[Bb]earer ((?=[\w.~+/=-]{0,80}\d)[\w.~+/=|-]{12,}+)", "bearer"),
    # .netrc, .pgpass and Cisco's configuration.
    Pattern(
        r"(?:machine \S++|default)\s++(?:login \S++\s++)?password[ \t]++(\S++)(?=\s*+(?:$|\n|login |machine ))",
        "machine",
    ),
    Pattern(r"(?m)login \S++\s++password[ \t]++(\S++)$", "login"),
    Pattern(r""":(?:[56]\d{3}|\*):[\w*-]{1,60}+:[\w*.@-]{1,60}+:([^\s"'`]{3,200}+)""", ":5 :6 :*"),
    Pattern(
        r"(?:enable (?:secret|password)(?: \d)?|(?:secret|password) [057]|snmp-server community) "
        r"(?=\S*[\dA-Z])(\S{5,}+)",
        "enable+secret enable+password username+ snmp-",
    ),
    # An app password, as Google and Apple show them.
    Pattern(r"(?i:app(?:-specific)?[ _]password)[^\n]{0,20}?\b([a-z]{4}(?:[ -][a-z]{4}){3})\b(?! [a-z])", "password"),
)
_COOKIES = Pattern(r"""(?:[Cc]ookie["']?: ?["']?|(?:--cookie|\s-b) ["']?)([\w.-]{1,80}+=[^\r\n"']++)""", "cookie curl")
_COOKIE = Pattern(r"(?i)(?<![^\s;\"':])(?!(?:path|domain|expires|max-age|samesite)=)[\w.-]++=([^\s;]{6,}+)")
_SEED_PHRASE = Pattern(
    r"(?i:seed|mnemonic|(?:12|24|twelve)[ -]word|recovery[ _](?:phrase|words)|wallet|助记词)"
    r"[^\n:=：]{0,40}?(?:[:=：]| is| are)\s{0,4}+[\"'`]?"
    r"((?:\d{1,2}[.)] )?[a-z]{3,8}+(?:,?\s(?:\d{1,2}[.)] )?[a-z]{3,8}+\b){11,23}+)",
    "seed mnemonic 12+word 24+word 12-word 24-word twelve wallet recovery 助记词",
)
_CODE_LIST = Pattern(
    r"(?i:recovery|backup|scratch) codes[^\n:]{0,30}+:?"
    r"((?:[\s,*-]{1,8}+(?=[A-Za-z-]{0,9}\d)(?:\d{4} \d{4}|[\w-]{6,24}+))++)",
    "+codes",
)
_JOINING_WORDS = frozenset({"the", "and", "for", "with", "are", "was", "not", "from", "should"})
_LISTED = Pattern(r"(\d{4} \d{4}|\w[\w-]{5,})")
_KUBERNETES_SECRET = Pattern(
    r"kind: Secret\n(?:(?!---|kind:)[^\n]{0,200}+\n){0,20}?(?:stringD|d)ata:((?:\n +[^\n]++)++)", "secret"
)
_ENTRY = Pattern(r"""\n +(?!user(?:name)?:|host:|port:)[\w.-]++: ["']?([^\s"']{4,}+)""")


def in_known_formats(scan: Scan, long_words: Sequence[Span]) -> Iterator[Span]:
    text = scan.text
    yield from (found.span() for found in scan.matches(_PRIVATE_KEY))
    for word in long_words:
        for token in _VENDOR_TOKEN.re.finditer(text, *word):
            if not is_stand_in(token[0]):
                yield token.span()
    for start, end in _by_context(scan):
        if not is_stand_in(text[start:end]) and text[start:end].lower() not in EVERYDAY - {"secret"}:
            yield start, end


def _by_context(scan: Scan) -> Iterator[Span]:
    text = scan.text
    yield from (found.span(1) for found in scan.matches(*_IN_CONTEXT))
    for holder, entry in ((_COOKIES, _COOKIE), (_KUBERNETES_SECRET, _ENTRY), (_CODE_LIST, _LISTED)):
        for found in scan.matches(holder):
            yield from (value.span(1) for value in entry.re.finditer(text, *found.span(1)))
    for found in scan.matches(_SEED_PHRASE):
        # The word lists of wallets leave out the words that hold a sentence together.
        if _JOINING_WORDS.isdisjoint(found[1].split()[:12]):
            yield found.span(1)
