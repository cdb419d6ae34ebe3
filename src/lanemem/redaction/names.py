"""The names and words that announce a secret, and what kind of secret each announces."""

import re

# How little a value needs to count as a secret.
PASSWORD, KEY, TOKEN, PERHAPS = range(4)

ENGLISH_SIGNS = ("pass", "pw", "secret", "token", "key", "auth", "sig", "sessionid")

# "Password", and a few words for key and token, in lower case and also as it is typed without accents.
_ASCII_WORDS = (
    *"password passwd passphrase passcode passwort kennwort wachtwoord passord losenord adgangskode".split(),
    *"contrasena contrasenya clave senha palavra-passe parola haslo heslo jelszo salasana sifre mdp".split(),
    *("mot de passe", "mot_de_passe", "motdepasse", "parola d'ordine", "kata sandi", "mat khau"),
)
_OTHER_WORDS = (
    *"contraseña lösenord hasło jelszó şifre parolă пароль пароля парола лозинка токен".split(),
    *"κωδικός κωδικος סיסמה पासवर्ड পাসওয়ার্ড รหัสผ่าน".split(),
    *"密码 密碼 口令 密钥 密鑰 秘钥 令牌 パスワード 暗証番号 비밀번호 비번 암호 패스워드".split(),
    *("mật khẩu", "كلمة المرور", "كلمة السر", "رمز عبور", "گذرواژه", "پاس ورڈ"),
)
PASSWORD_WORDS = frozenset(_ASCII_WORDS + _OTHER_WORDS)
# A word with "pass" in it is looked for only once that has been found.
_WORDS_WITH_PASS = tuple(word for word in _ASCII_WORDS if "pass" in word)
_WORDS_WITHOUT_PASS = tuple(word for word in _ASCII_WORDS if "pass" not in word)
# Prose that states a password has one of these, or else a quote.
_NO_SIGN_OF_A_VALUE = bytes(code for code in range(128) if chr(code) not in '0123456789:=>|"`!@#$%&*')

# Each rule of `commands` needs one of these in the text.
_SIGNS_OF_A_COMMAND = (
    *(" -p", " -P", " -hp", " -a", " -u", " -U", " -w", " -k", " -s", " -N", " -S", "P ", "curl "),
    *("-pass", "-Pass", "passw", "storepass", "keypass", "requirepass", "masterpass", "-pw", "-token"),
    *("-secret", "-key", "-apikey", "-user", "auth", "AUTH", "-AsPlainText"),
)

_SUFFIXES = frozenset("prod production dev staging test ci live local old new base data b64 value".split())
_ORDINALS = frozenset("first second third last next one single".split())
_SECRET_KEYS = frozenset("api access secret private auth account signing encryption master".split())
_HARMLESS_KEYS = frozenset("cache primary foreign public idempotency sort partition object row host".split())


def signs_in(lowered: str) -> list[str]:
    """The signs of a name, and the words for password, that a text holds. Most texts hold none."""
    signs = english_signs_in(lowered)
    signs += [word for word in _WORDS_WITHOUT_PASS if word in lowered]
    if not lowered.isascii():
        signs += [word for word in _OTHER_WORDS if word in lowered]
    return signs


def english_signs_in(lowered: str) -> list[str]:
    signs = [sign for sign in ENGLISH_SIGNS if sign in lowered]
    if "pass" in signs:
        signs += [word for word in _WORDS_WITH_PASS if word in lowered]
    return signs


def is_only_words(text: str) -> bool:
    """In such a text, no other language's word for password has a value behind it."""
    return text.isascii() and not text.encode().translate(None, _NO_SIGN_OF_A_VALUE) and " '" not in text


def may_name_a_command(text: str) -> bool:
    """Whether a text has a sign of a program, or of a flag, that takes a password."""
    return any(sign in text for sign in _SIGNS_OF_A_COMMAND)


def kind_of(name: str, before: str = "") -> int | None:
    """For an English name such as `dbPassword`. `before` is the text in front of it, as in "API key"."""
    words = _words(name)
    last = words[-1]
    previous = ""
    if len(words) > 1:
        previous = words[-2]
    if last.endswith(("password", "passwd", "passphrase", "pwd", "requirepass")):
        return PASSWORD
    if last in ("pass", "pw") and previous not in _ORDINALS:
        return PASSWORD
    if last.endswith("secret"):
        return KEY
    if last.endswith("token"):
        return TOKEN
    if last.endswith("key"):
        qualifier = last.removesuffix("key") or previous or before.lower().strip(" .")
        if qualifier in _SECRET_KEYS:
            return KEY
        if previous and previous not in _HARMLESS_KEYS:
            return PERHAPS
    if last in ("auth", "sig", "sessionid"):
        return PERHAPS
    return None


def _words(name: str) -> list[str]:
    if name.isalpha() and name[1:].islower():  # Most names are plain words of prose, which need no pattern.
        return [name.lower()]
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.replace("b64", ""))]
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    return words or [""]
