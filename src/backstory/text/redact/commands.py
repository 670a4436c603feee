"""Secrets that are known by their place in a command or a call."""

from collections.abc import Iterator

from backstory.text.redact.spans import QUOTED, Pattern, Scan, Span, one_of, without_quotes
from backstory.text.redact.values import EVERYDAY, Shape, is_commit_or_uuid, is_password, is_surely_a_password, shape_of

_ARGUMENT = rf"""({QUOTED}|[^\s"'`-][^\s"'`]*+)"""
_WORD = r"""(?:"[^"\n]*+"|'[^'\n]*+'|[^\s"'-]\S*+)"""
_OPTIONS = r"(?: -\w{1,3}+){0,4}+"
_NO_PASSWORDS = EVERYDAY - {"secret", "pass"}
_REST_OF_COMMAND = Pattern(
    r"""(?:[^\n|;\\"'&]++|\\\r?\n|"[^"\n]{0,300}+"|'[^'\n]{0,300}+'|[\\"']|&(?!&)|[|;](?=\w))*+"""
)


def _command(programs: str, before: str, argument: str = _ARGUMENT) -> dict[str, Pattern]:
    """Maps programs to a pattern for the password that follows `before`. A `+` in a program stands for a space."""
    return dict.fromkeys((name.replace("+", " ") for name in programs.split()), Pattern(f"(?:{before}){argument}"))


_COMMANDS = (
    _command("mysql mysqldump mysqladmin mysqlimport mysqlsh mariadb mariadb-dump 7z 7za rar unrar", r"\s-p"),
    _command("sqlcmd bcp osql isql tsql zip unzip mosquitto_pub mosquitto_sub ipmitool", r"\s-P ?"),
    _command("sshpass", r"(?<=sshpass)\s-p ?"),
    _command(
        "docker+login podman+login registry+login oras+login skopeo+login az+login oc+login cf+login mongo mongosh "
        "mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell twine useradd usermod xfreerdp rdesktop "
        "evil-winrm psexec rabbitmqadmin sqlpackage",
        r"\s(?:-p[ =]|/p:)",
    ),
    _command("redis-cli valkey-cli", r"\s(?:-a|AUTH|auth) "),
    _command(
        "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd add-generic-password add-internet-password",
        r"\s-w ?",
    ),
    _command("unlock-keychain create-keychain security+import", r"\s-[pP] "),
    _command("nuget+push", r"\s-k "),
    _command("db2", r"\susing "),
    _command("ssh-keygen", r"\s-[NP] "),
    _command("plink pscp putty", r"\s-pw "),
    _command("openssl", r"\spass:|\s-[kK] "),
    _command("snmpwalk snmpget", r"\s-[cAX] "),
    _command("curl lftp etcdctl", r"""\s(?:-[sSfLkvi]{0,5}[uU] ?|--(?:proxy-)?user[ =])["']?[^\s:,]{0,100}+[:,]"""),
    _command("http+-a https+-a", r" [^\s:]{1,100}+:"),
    _command("smbclient rpcclient", r"""\s-U ?["']?[^\s%]{1,100}+%"""),
    _command("sqlplus expdp impdp rman sqlldr", r"\s\w{1,40}+/", r'("[^"\n]++"|[^\s@]++(?:@[^\s@]++(?=@))*+)'),
    _command("secret+set secret+put secret+create", r"\s(?:-b|--body|--value|<<<)[ =]"),
    _command("secretsmanager put-parameter", r"\s--(?:secret-string|value)[ =]"),
    _command("htpasswd mosquitto_passwd", rf"\s-\w{{0,4}}b\w{{0,4}}{_OPTIONS} (?:{_WORD} ){{1,2}}(?=\S++\s*+$)"),
    _command("rabbitmqctl", rf"\s(?:add_user|change_password|authenticate_user) {_WORD} "),
    _command("mysqladmin nmcli", r"\s(?:password|wifi-sec\.psk) "),
    _command("wpa_passphrase net+user", rf"(?:(?<=wpa_passphrase)|(?<=net user)) {_WORD} (?!/)"),
    _command("net+use cmdkey", r"\s/(?:user:\S++ (?!/)|pass:)"),
    _command("vault+login operator+unseal", r"(?:(?<=login)|(?<=unseal)) (?=\S*\d)"),
    _command("alias+set host+add", r"\shttps?://\S++ \S++ "),
    _command("convertto-securestring", r"(?i:(?<=securestring)|-String|-Force) (?=[\"'])"),
)
_PROGRAMS = {name for command in _COMMANDS for name in command}
_PROGRAM = Pattern(
    rf"(?<![a-z\d]){one_of(_PROGRAMS)}(?:\.exe)?(?=[ \t])",
    " ".join(f"{name} ".replace(" ", "+") for name in _PROGRAMS) + " .exe",
)
_READS_A_PASSWORD = (
    r"sudo(?: -\w++){0,3}? (?:-\w{0,3}S|--stdin)|(?:sudo )?(?:chpasswd|passwd|kinit|cryptsetup|su |smbpasswd|vncpasswd)"
    r"|[^\n|]{0,120}?(?:--password-stdin|--with-token|--passphrase-fd"
    r"|secrets? (?:set|put|create)|ConvertTo-SecureString)"
)
_ON_STANDARD_INPUT = (
    Pattern(
        rf"""(?:echo|printf|yes){_OPTIONS} (?:['"]%s(?:\\n)?['"] )?({QUOTED}|[^\s|]{{1,200}}+)"""
        rf" ?\| ?(?:{_READS_A_PASSWORD})",
        "echo printf yes",
    ),
    Pattern(rf"(?:sudo -S|chpasswd|kinit|--password-stdin|--with-token)[^\n<]{{0,80}}+<<< ?{_ARGUMENT}", "<<<"),
    Pattern(r"""(?i:password):?\s?\*?["'][ ;{\n]{1,20}+send (?:-- )?"([^"\n\\]{1,200}+)""", 'send+" send+--'),
)
_STRING = r"""(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+')"""
_ANY = rf"(?:{_STRING}|[\w.$]{{1,60}}+)"
_IN_A_CALL = (
    # A user, and then the password.
    Pattern(
        r"(?:[lL]og_?[iI]n(?:As|_as|_user)?|[sS]ign_?[iI]n(?:With\w{1,20}+)?"
        r"|[aA]uth(?:enticate)?(?: ?[=:] ?)?|Credentials?"
        rf"|bind_s|PlainAuth|Authentication(?:Token)?|basic)[(\[] ?(?:{_ANY}, ?){{1,2}}({_STRING}) ?[,)\]]",
        "login log_in signin sign_in auth( auth= auth+= auth: auth[ authenticat credential bind_s basic(",
    ),
    # A server, a user, and then the password.
    Pattern(
        rf"(?:getConnection|mysqli?(?:_connect)?|PDO|Sequelize|FTP|\.connect)\( ?(?:{_ANY}, ?){{2}}({_STRING})",
        "getconnection( connect( mysql pdo( sequelize( ftp(",
    ),
    Pattern(rf"jwt\.(?:sign|verify|encode|decode)\((?:{_ANY}|\{{[^{{}}]{{0,200}}+\}}), ?({_STRING})", "jwt."),
    Pattern(rf"createHmac\({_STRING}, ?({_STRING})", "createhmac"),
    Pattern(rf"(?:hashpw\(b?|bcrypt\.(?:hash|compare)(?:Sync)?\(|password_hash\()({_STRING})", "hashpw _hash( bcrypt."),
    # A browser test fills in a form.
    Pattern(rf"""[Pp]assword[^\n()]{{0,20}}+\)\.(?:fill|type|send_?[kK]eys)\(({_STRING})""", ".fill( .type( .send"),
    Pattern(rf"(?:IDENTIFIED (?:WITH \w++ )?BY|(?:['\"`]|user \w++) identified by) ({_STRING})", "identified"),
    Pattern(rf"(?i)(?:with|encrypted|login|\w\"|(?:user|role) \w++) password ?=? ?N?({_STRING})", "password"),
    Pattern(r"IDENTIFIED BY (\w{4,60}+)(?=;|\n|$)", "identified"),
)


# These fit programs and libraries that are not listed, so the value must look the part.
_BY_CONVENTION = (
    Pattern(
        rf"\s-(?:[uU]|-?user(?:name)?|-login)[ =]\S{{1,80}}+(?: \S{{1,80}}+){{0,4}}? -(?:[pPwa]|pw)[ =]?{_ARGUMENT}",
        "+-u --user -login",
    ),
    Pattern(rf"\s-[pP] {_ARGUMENT} -[uU] ", "+-u+"),
    Pattern(r"""\b(?:u|un|usr|user):? \S{1,60}+ (?:/ )?p[:=] ?(\S++)""", "+p: +p="),
    Pattern(
        rf"(?:Client|Api|API|SDK|Auth|\.init|\.begin|\.connect|Connection|[uU]ser)"
        rf"\((?:{_ANY}, ?){{0,3}}({_STRING})[,)]",
        "client( api( sdk( auth( .init( .begin( .connect( connection( user(",
    ),
)


_AFTER_A_FLAG = Pattern(
    rf"(?: -[pPw] ?| /[pP][ :]|<<< ?|net use \S++ \S++ )(?<!mkdir -p )(?<!cp -p ){_ARGUMENT}",
    "+-p +-w +/p+ +/p: <<< /user:",
)


def given_to_commands(scan: Scan) -> Iterator[Span]:
    text = scan.text
    for found in scan.matches(_AFTER_A_FLAG):
        start, end = without_quotes(text, *found.span(1))
        if is_surely_a_password(text[start:end]):
            yield start, end
    for found in scan.matches(*_BY_CONVENTION):
        start, end = without_quotes(text, *found.span(1))
        value = text[start:end]
        if shape_of(value) >= Shape.MIXED and is_password(value) and not is_commit_or_uuid(value) and ":" not in value:
            yield start, end
    for start, end in _arguments(scan):
        value = text[start:end]
        if value and shape_of(value) is not Shape.STAND_IN and value.lower() not in _NO_PASSWORDS:
            yield start, end


def _arguments(scan: Scan) -> Iterator[Span]:
    text = scan.text
    read: dict[Pattern, int] = {}
    for program in Scan(scan.lowered, scan.lowered, scan.hints).matches(_PROGRAM):
        start, name = program.start(), program[0].removesuffix(".exe")
        for password in (command[name] for command in _COMMANDS if name in command):
            if start >= read.get(password, 0) and (rest := _REST_OF_COMMAND.re.match(text, program.end())):
                read[password] = rest.end()
                yield from (without_quotes(text, *found.span(1)) for found in password.re.finditer(text, *rest.span()))
    for found in scan.matches(*_ON_STANDARD_INPUT, *_IN_A_CALL):
        yield without_quotes(text, *found.span(1))
