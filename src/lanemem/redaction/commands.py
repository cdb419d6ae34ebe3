"""Passwords on command lines. What a short flag such as `-p` means depends on the program."""

import re

from lanemem.redaction import values

# A command goes on over an escaped line break, and ends where the shell or a sentence ends it.
_SPACE = r"(?:[ \t]|\\\r?\n|\\\\\\n){1,40}+"
_ARGUMENT = (
    r"""(?!(?:and|then|but|or|with|in|is|to)\s)"""
    r"""(?:\\?"[^"\n]{0,500}+"|'[^'\n]{0,500}+'|\\[^n\n]|[^\s|;&`\\]){1,500}+(?<!\w[,.])"""
)
_ARGUMENTS = rf"(?:{_SPACE}{_ARGUMENT}){{0,24}}?{_SPACE}"
_OPTIONS = rf"(?:{_SPACE}-(?:P \S{{1,30}}+|[\w-]{{1,30}}+)){{0,8}}?{_SPACE}"
_BARE = r"""(?P<bare>(?:(?!\\[nr"])[^\s"'`]|'(?=\w))+)"""
_VALUE = rf"""(?:(?P<quote>\\?["'])(?P<quoted>[^\n]{{1,500}}?)(?P=quote)|(?![-<>|&])["']?{_BARE})"""
_NEXT = rf"(?:=|{_SPACE})"
_NEXT_OR_JOINED = rf"(?:=|{_SPACE})?"

# htpasswd has the password behind a file and a user, but with -n there is no file.
_IN_BATCH = r"(?=(?: -C \d+| -\w{1,9}){0,5} -\w{0,9}b)"
_BATCH_OPTIONS = r"(?: -\w{0,9}C \d+| -\w{1,9}){1,6}+"
_WITHOUT_FILE = rf"(?=(?: -C \d+| -\w{{1,9}}){{0,5}} -\w{{0,9}}n){_BATCH_OPTIONS}{_SPACE}{_ARGUMENT}"
_WITH_FILE = rf"{_BATCH_OPTIONS}(?:{_SPACE}{_ARGUMENT}){{2}}"


def _after_user(separator: str) -> str:
    """For `user:password`, where a quote may have opened before the user."""
    return (
        rf"""(?P<quote>\\?["'])?[^\s"'{separator}]{{0,99}}+{separator}(?!//)"""
        rf"""(?(quote)(?P<quoted>[^\n]{{1,500}}?)(?P=quote)|["']?{_BARE})"""
    )


# The programs, then what stands between their name and the end of the password.
_RULES = (
    ("sshpass", rf"{_OPTIONS}-p{_NEXT_OR_JOINED}{_VALUE}"),
    (
        "redis-cli valkey-cli keydb-cli",
        rf"{_ARGUMENTS}(?:-a{_NEXT_OR_JOINED}|(?:--pass|AUTH|auth){_NEXT}){_VALUE}",
    ),
    ("redis-benchmark", rf"{_ARGUMENTS}-a{_NEXT}{_VALUE}"),
    ("mysql mariadb", rf"{_ARGUMENTS}-p{_VALUE}"),
    # After a space comes the database, but people who write a command down often put the password there.
    ("mysql mariadb", rf"{_ARGUMENTS}-p (?=\S{{0,40}}[A-Z])(?=\S{{0,40}}\d){_VALUE}"),
    ("mysqladmin", rf"{_ARGUMENTS}password{_SPACE}{_VALUE}"),
    ("curl", rf"{_ARGUMENTS}(?:-[sSLkfiv]*[uU]|--user|--proxy-user){_NEXT_OR_JOINED}{_after_user(':')}"),
    (
        "curl",
        rf"{_ARGUMENTS}-u{_SPACE}(?=\w{{0,40}}\d)(?=[\w-]{{12,200}}:(?:\s|$)){_VALUE}(?=:)",
    ),  # A key as the user.
    ("http https xh", rf"{_ARGUMENTS}(?:-a|--auth){_NEXT}{_after_user(':')}"),
    ("smbclient rpcclient", rf"{_ARGUMENTS}(?:-U|--user){_NEXT_OR_JOINED}{_after_user('%')}"),
    ("lftp", rf"{_ARGUMENTS}-u{_SPACE}{_after_user(',')}"),
    (
        "docker podman nerdctl buildah skopeo helm oras crane oc az cf",
        rf"(?: registry| auth| acr| --?\w{{1,20}}[ =]\S{{1,200}}+)? login"
        rf"{_ARGUMENTS}(?:-p{_NEXT_OR_JOINED}|--password{_NEXT}){_VALUE}",
    ),
    (
        "mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell twine",
        rf"{_ARGUMENTS}(?:-p(?!ort){_NEXT_OR_JOINED}|--password{_NEXT}){_VALUE}",
    ),
    (
        "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd ldapcompare",
        rf"{_ARGUMENTS}-w{_NEXT_OR_JOINED}{_VALUE}",
    ),
    ("ldappasswd slappasswd", rf"{_ARGUMENTS}-s{_SPACE}{_VALUE}"),
    ("openssl", rf"{_ARGUMENTS}-k{_SPACE}{_VALUE}"),
    ("openssl", rf" passwd(?: -salt \S{{1,99}}| -(?!salt|in )\w{{1,9}}){{1,4}} {_VALUE}"),
    (
        "zip unzip sqlcmd bcp osql mosquitto_pub mosquitto_sub ipmitool",
        rf"{_ARGUMENTS}(?:-[rqeoj]*P|--password){_NEXT}{_VALUE}",
    ),
    ("7z 7za 7zz 7zr rar unrar", rf"{_ARGUMENTS}-h?p{_VALUE}"),
    ("htpasswd mosquitto_passwd", rf"{_IN_BATCH}(?:{_WITHOUT_FILE}|{_WITH_FILE}){_SPACE}{_VALUE}"),
    ("ssh-keygen", rf"{_ARGUMENTS}-N{_SPACE}{_VALUE}"),
    ("ssh-keygen", rf"{_ARGUMENTS}-P{_SPACE}{_VALUE}"),
    ("security", rf" (?:add-\w+-password|\w+-keychain){_ARGUMENTS}-[wp]{_SPACE}{_VALUE}"),
    ("useradd usermod", rf"{_ARGUMENTS}-p{_SPACE}{_VALUE}"),
    ("echo printf", rf"{_OPTIONS}{_after_user(':')} ?\| ?(?:sudo )?chpasswd"),
    ("wget", rf"{_ARGUMENTS}--(?:http-|ftp-|proxy-)?password{_SPACE}{_VALUE}"),
    ("gpg gpg2", rf"{_ARGUMENTS}--passphrase{_SPACE}{_VALUE}"),
    ("echo printf", rf"{_OPTIONS}{_VALUE} ?\| ?(?:sudo -k?S|[^\n|]{{0,200}}? --password-stdin)"),
)
# These begin the names of several programs, such as mysqldump.
_FAMILIES = ("mysql", "mariadb")
_PROGRAM_RULES = [(programs.split(), pattern) for programs, pattern in _RULES]
# These say what they are, whatever the program: a sign of one, then its pattern.
_FLAG_RULES = (
    ("pass:", rf"-(?:pass(?:in|out|word)?){_SPACE}(?=\\?[\"']?pass:){_after_user(':')}"),
    ("storepass", rf"-(?:src|dest)?storepass{_SPACE}{_VALUE}"),
    ("keypass", rf"-(?:src|dest)?keypass{_SPACE}{_VALUE}"),
    ("-AsPlainText", rf"ConvertTo-SecureString(?: -String| -AsPlainText| -Force){{0,3}} {_VALUE}"),
)
# In help texts and prose, a plain word follows these as well.
_LONG_FLAG = (
    r"-(?<![\w-]-)-?(?!no-|ask-)(?:[\w-]{1,30}-|require|master)?(?i:pass(?:word|wd|phrase)?|pwd?|token|secret|api-?key)"
    rf"{_SPACE}{_VALUE}"
)
_SIGNS_OF_A_LONG_FLAG = (
    "-pass",
    "requirepass",
    "masterpass",
    "-Pass",
    "-pw",
    "-token",
    "-secret",
    "-key",
    "-apikey",
)

_PROSE = frozenset(
    """a an and are argument as because but can does flag for from has if in instead is it its means not of on
    option or parameter prompts so switch takes that the then to was when which will with without""".split()
)
# The ports of a container that is named after a program, a shell's argument, and a name in a help text.
_NOT_A_PASSWORD = r"(?:[\d.]{7,15}:)?\d{2,5}:\d{2,5}|\$\d|[A-Z_]*(?:PASSWORD|TOKEN|SECRET|KEY)|\[\w+\]"


def find(text: str) -> list[tuple[int, int, int]]:
    spans = []
    for pattern in _patterns_for(text):
        for match in re.finditer(pattern, text):
            start, end = _place_of_value(match)
            if _is_password(text[start:end]):
                spans.append((match.start(), start, end))
    if any(sign in text for sign in _SIGNS_OF_A_LONG_FLAG):
        spans += _behind_long_flags(text)
    return spans


def _behind_long_flags(text: str) -> list[tuple[int, int, int]]:
    spans = []
    for match in re.finditer(_LONG_FLAG, text):
        start, end = _place_of_value(match)
        value = text[start:end][:200]
        if _is_password(value) and (match["quoted"] or _is_unlike_a_word(value)):
            spans.append((match.start(), start, end))
    return spans


def _patterns_for(text: str) -> list[str]:
    patterns = [pattern for sign, pattern in _FLAG_RULES if sign in text]
    for programs, pattern in _PROGRAM_RULES:
        for program in programs:
            if program in text and _may_be_called(program, text):
                patterns.append(_name_of(program) + pattern)
    return patterns


def _may_be_called(program: str, text: str) -> bool:
    """Many of the names are common words or parts of them, which should not cost a compilation."""
    start = text.find(program)
    while start >= 0:
        end = start + len(program)
        begins_word = not text[start - 1 : start].isalnum() or text.endswith("\\n", 0, start)
        ends_word = text.startswith((" ", "\t", ".exe"), end) or program in _FAMILIES
        if begins_word and ends_word:
            return text.find("-", end) >= 0 or text.find("|", end) >= 0
        start = text.find(program, end)
    return False


def _name_of(program: str) -> str:
    """With the name in front, the search skips quickly to where it stands."""
    start = rf"{program}(?:(?<![\w.-]{program})|(?<=\\n{program}))"
    if program in _FAMILIES:
        return rf"{start}[\w-]{{0,12}}+"
    return rf"{start}(?:\.exe)?(?=\s)"


def _place_of_value(match: re.Match[str]) -> tuple[int, int]:
    if match["quoted"]:
        return match.span("quoted")
    start = match.start("bare")
    return start, start + len(match["bare"].rstrip(",;.)"))


def _is_password(value: str) -> bool:
    is_nothing = not value.strip("\"' ") or value[0] in "\"'"
    if is_nothing or value.lower() in _PROSE or values.is_placeholder(value[:200]):
        return False
    return not re.fullmatch(_NOT_A_PASSWORD, value)


def _is_unlike_a_word(value: str) -> bool:
    return values.is_password(value) or (len(value) >= 4 and any(map(str.isdigit, value)))
