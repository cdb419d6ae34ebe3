import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import Memory
from lanemem.redaction import MASK, redact, redact_stream
from support import append, dead_letters, exported, files_holding, run

# Invented, and put together here so that no scanner takes them for real.
RANDOM = "Zq7Kd93mXw2Lp8Rt5Vb1Nc6Hy4Js0Fg7Ue2Ai9Ox"
KEY_BLOCK = f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{RANDOM}\n{RANDOM}==\n-----END RSA PRIVATE KEY-----"
SECRETS = [
    f"sk-ant-api03-{RANDOM}-_{RANDOM}",
    f"sk-proj-{RANDOM}",
    f"ghp_{RANDOM}",
    f"github_pat_11{RANDOM}_{RANDOM}",
    f"glpat-{RANDOM}",
    f"xoxb-1234567890-{RANDOM}",
    "AKIA" + "ZQ7KD93MXW2LP8RT",
    f"AIza{RANDOM}",
    f"sk_live_{RANDOM}",
    f"hf_{RANDOM}",
    f"npm_{RANDOM}",
    f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
    f"eyJ{RANDOM}..{RANDOM}.{RANDOM}.{RANDOM}",
    f"sk-{RANDOM}.FAKEtail99",
    "sk-FAKE1234567890.FAKEtail99",
    f"glpat-{RANDOM}.01.1a2b3c4d5",
    f"ghs_{RANDOM}.{RANDOM}.{RANDOM}",
    f"7412589630:AA{RANDOM}",
    KEY_BLOCK,
    KEY_BLOCK.rpartition("\n")[0],
]
IN_CONTEXT = [
    ("postgres://app:{}@db.internal:5432/shop", "hunter2"),
    ("redis://:{}@localhost", "p@ss/w0rd"),
    ("https://me:{}@example.org/a@b", "p@ssw0rd"),
    ("Authorization: Bearer {}", RANDOM),
    ("Authorization: Basic {}", RANDOM),
    ("export DB_PASSWORD={}", "swordfish"),
    ("PGPASSWORD={} psql", "s3cr3t!"),
    ("password={} in the config", "swordfish"),
    ("password = '{}'", "correct horse battery"),
    ("password: {}", "swordfish"),
    ("the password: {}, then", "Tr0ub4dor&3"),
    ('{{"password": "{}"}}', 'a\\"b c'),
    ("AWS_SECRET_ACCESS_KEY={}", f"wJ/{RANDOM}+x"),
    ("api_key: {}", RANDOM),
    ('apiKey = "{}";', RANDOM),
    ('secret_key: str = "{}"', RANDOM),
    ("https://example.org/?access_token={}&page=2", RANDOM),
    ("Server=db;Password={};Pooling=true", "hunter2x"),
    ("login --password {} now", "hunter22"),
    ("password = {}", "hunter2"),
    ("key \x1b[32m{}\x1b[0m", f"ghp_{RANDOM}"),
    ("Bearer%20{}", f"ghp_{RANDOM}"),
    ("\x1b[36mpassword\x1b[0m={}", "hunter22x"),
    ('os.environ["DB_PASSWORD"] = "{}"', "hunter22x"),
    ("SECRET_KEY = b'{}'", RANDOM),
    ('password: Optional[str] = "{}"', "hunter22x"),
    ('const API_KEY: &str = "{}";', RANDOM),
    ('dbPass = "{}"', "hunter22x"),
    ("define('DB_PASSWORD', '{}');", "hunter22x"),
    ("PASSWORD_PROD={}", "hunter22x"),
    ("API_KEY_2={}", RANDOM * 20),
    ("OPENAI_KEY={}", RANDOM),
    ("the API key: {}", RANDOM),
    *(("DB_PASSWORD={}", value) for value in ("Xk9(mP2v", "xK9<mP2v", "Summer.Rain", "ab'c123", "a9&b=1x")),
    ("password={}", "Password1"),
    ("POSTGRES_PASSWORD: {}", "super_secret"),
    ("password: |\n  {}", "hunter22x"),
    ("- name: DB_PASSWORD\n  value: {}", "hunter22x"),
    ("Authorization: Token {}", RANDOM),
    ("authorization: bearer {}", RANDOM),
    ("https://{}@example.org/r.git", RANDOM),
    ("root:{}@tcp(db:3306)/app", "hunter22x"),
    ("curl -u admin:{} https://example.org", "hunter22x"),
    ("mysql -u root -p{} db", "hunter22x"),
    ("CREATE USER bob WITH PASSWORD '{}';", "swordfish"),
    ("the password is {} for now", "hunter22x"),
    ("<password>{}</password>", "swordfish"),
    ("**Password:** {}", "hunter22x"),
]
PASSWORD = "Vq7mZ2xLp9Tk"
DOTTED = [
    "sk-FAKE1234567890.FAKEtail99",
    "abc123def.ghi456jkl",
    f"{RANDOM}.tail",
    f"pk.{RANDOM}.{PASSWORD}",
    f"hvs.{RANDOM}",
    f"dp.st.prod.{RANDOM}",
    f"live_{RANDOM}",
    "abcdefghijkl.mnopqrstuvwx",
    f"{RANDOM * 4}.{RANDOM}",
]
IN_CONTEXT += [
    (template, value)
    for template in ("api_key: {}", "token={}", "API_KEY={}", "password: {}", '{{"secret": "{}"}}')
    for value in DOTTED
]
IN_CONTEXT += [
    ("api_key = {}, as before", DOTTED[0]),
    ("the password is {}.", "Summer.Rain2024"),
    ("password: {}", "correct.horse.battery"),
    ("password: {} and more", "hunter2.backup"),
    ("password: {}", "abcd'123xyz"),
    ("password: {}", "my.secret.pass1"),
    ("Cookie: a={0}; b={0}", '{"x":"y"}'),
    ("Authorization: Bearer {}", f"12|{RANDOM}"),
    ("Authorization: Bot {}", f"{RANDOM}.Gx1a.{RANDOM}"),
    ("Authorization: {}", RANDOM),
    ("CREATE USER bob IDENTIFIED BY '{}';", "swordfish"),
    ("password = “{}”", "correct horse"),
    ("Passwort: „{}“", "geheim"),
    ("Mot de passe\u202f: «\u00a0{}\u00a0»", "cheval correct"),
    ("密码：{}", "swordfish"),
    ("密码：{}，请保密", "123456"),
    ("Пароль: {}", "Привет123"),
    ("sshpass -p '{}' ssh -p 2222 box", "correct horse"),
    ("sshpass -p {} ssh -p 2222 box", "swordfish"),
    ("curl -u 'admin:{}' https://example.org", "correct horse"),
    ('tool --password "{}" run', "correct horse"),
    ("Cookie: session={0}; csrftoken={0}", f"s%3A{RANDOM}.x/y+z=="),
    ("https://api.telegram.org/bot{}/getMe", f"7412589630:AA{PASSWORD * 2}Hq3xZ9vLm"),
    ("https://example.webhook.office.com/webhookb2/{}", f"1a2b3c4d@5e6f/IncomingWebhook/{RANDOM}/9f8e"),
    ("https://hc-ping.com/{}", "550e8400-e29b-41d4-a716-446655440000"),
    ("https://b.s3.amazonaws.com/a.txt?X-Amz-Expires=3600&X-Amz-Signature={}", "ab12" * 16),
    ("https://a.blob.core.windows.net/c?sv=2022-11-02&sig={}&sp=r", f"x%2B{PASSWORD}%3D"),
]
IN_URLS = """\
https://discord.com/api/webhooks/112233445566778899/{}
https://discordapp.com/api/v10/webhooks/1122334455/{}?wait=true
https://chat.example.org/hooks/{}
https://open.feishu.cn/open-apis/bot/v2/hook/{}
https://maker.ifttt.com/trigger/door/with/key/{}
https://mainnet.infura.io/v3/{}
https://example.org/reset-password/{}.
https://maps.example.org/api?q=pond&key={}
https://example.org/callback?code={}&state=home
https://example.org/#access_token={}&expires_in=3600
https://example.org/a?b=1&amp;signature={}
https://example.org/shop;jsessionid={}?page=2
https://example.org/login?next=%2Fa%3Ftoken%3D{}%26b%3D1
discord.com/api/webhooks/1122/{}
my token is {}
GET /feed?apikey={} HTTP/1.1"""
IN_LINES = """\
Cookie: session={}
cookie: a={0}; b[c]={0}, d={0}
**Cookie:** sid={}
Cookie: {}
Set-Cookie: sid={}; Path=/; Expires=Wed, 21 Oct 2026 07:28:00 GMT; Max-Age=60; SameSite=Lax; HttpOnly
set-cookie: id="{}"; Secure
curl -H 'Cookie: _app={}' https://example.org
curl -s -b "sid={}" https://example.org
{{"Cookie": "sid={}"}}
headers["Cookie"] = "sid={}"
document.cookie = 'sid={}; path=/'
sshpass -p {} ssh box
sshpass -v -p{} scp -P 22 a box:
run `/usr/bin/redis-cli -h db -p 6380 -a {}` first
redis-cli --user app --pass {} ping
mysqldump -h db -u root -p'{}' shop
curl -sSu admin:{} https://example.org
curl -X POST -H "Accept: a; b" --user=admin:{} https://example.org
http -a admin:{} example.org
docker login -u me -p {} registry.example.org
echo {} | docker login -u me --password-stdin
echo '{}' | sudo -S true
helm registry login example.org -u me -p {}
az login --service-principal -u app -p {} --tenant t
mongosh "mongodb://db/shop" -u app -p {}
ldapsearch -x -D "cn=admin,dc=example" -w {} -b dc=example
openssl enc -aes-256-cbc -k {} -in a
openssl pkcs12 -passin pass:{0} -passout 'pass:{0}'
openssl passwd -6 -salt abc {}
zip -r -P {} a.zip a
unzip -P {} a.zip
7z a -p{} a.7z a
keytool -genkey -storepass {0} -keypass {0}
htpasswd -bc .htpasswd bob {}
htpasswd -n -b bob {} > file
htpasswd -B -C 12 -b users bob {} and restart
echo bob:{} | sudo chpasswd
mongosh -u app -p{}
mysql -u root -p {} shop
mysqladmin -u root password {}
curl -u {}: https://example.org
requirepass {}
Пароль {}
MOT_DE_PASSE={}
sqlcmd -S db -U sa -P {}
smbclient //box/share -U bob%{}
lftp -u bob,{} example.org
ssh-keygen -t ed25519 -N {} -f id
gpg --batch --passphrase {} -d a.gpg
redis-server --requirepass {}
tool --db-password {} --verbose
plink -pw {} box
ConvertTo-SecureString "{}" -AsPlainText -Force
| password | {} |
|**API key**|`{}`|rotated monthly|
| DB_PASSWORD | {} (staging) |
| 密码 | {} |
| Mot de passe | {} |
数据库密码：{}
数据库密码是{}，请保密
密碼為 {}
password：{}
api_key＝{}
password:\u00a0{}
パスワードは「{}」です
パスワード：{}
비밀번호: {}
비밀번호는 {}입니다
Пароль: {}
ПАРОЛЬ от базы данных — {}
Passwort: {}
Datenbankkennwort = {}
Das Passwort für den Server lautet {}.
**Passwort:** {}
contraseña: {}
La contraseña de la base de datos es {}
Mot de passe : {}
mot de passe admin\u00a0: {}
Le mot de passe de l’admin est {}
DB_SENHA={}
Wachtwoord: ‘{}’
Hasło: {}
ŞİFRE: {}
Mật khẩu: {}
kata sandi: {}
كلمة المرور: {}
סיסמה: {}
पासवर्ड: {}
รหัสผ่าน: {}
password for staging: {}
Password (admin): {}"""
IN_CONTEXT += [(template, RANDOM) for template in IN_URLS.splitlines()]
IN_CONTEXT += [(template, PASSWORD) for template in IN_LINES.splitlines()]
IN_CONTEXT += [
    ("docker login \\\n  -u me \\\n  -p {}", PASSWORD),
    ("| User | Password | Role |\n|---|:-:|---|\n| bob1234 | {0} | admin |\n| eve | `{0}` | |", PASSWORD),
    ("User | Token\n--- | ---\nbob | {}\n\nbuild | release2026", PASSWORD),
]
INNOCENT_LINES = """\
password: required
self.password = password
api_key: settings.API_KEY
api_key = config.auth0.clientSecret
password: req.body.password
password: form.value
password: DataTypes.STRING
password = user2.password
token = node1.next
secret = base64.b64encode(raw)
token: this.oauth2Token
token = tokenizer.eos_token_id
token = response.headers.authorization
password length: 12 characters
password reset: SHOP-1234
the password is stored in 1Password
password for staging: see vault
ssh -p 2222 box
mkdir -p x
sshpass -e ssh -p 2222 box
sshpass -p "$PASSWORD" ssh box
sshpass -p <password> ssh box
use sshpass -p to give it
redis-cli -h db -p 6379 ping
redis-cli ping && ls -a build
I ran redis-cli and ls -a build
the redis-cli -a flag warns
mysql -u root -p shop
mysql -h db -P3306 --port=3306 --protocol=tcp
docker run --name mysql -p3306:3306 mysql
docker run --name mongo -p 27017:27017 mongo
docker run -p 8080:80 -u 1000:1000 nginx
docker login -u me --password-stdin
echo "$TOKEN" | docker login -u me --password-stdin
curl -u "$USER:$TOKEN" https://example.org
curl -u admin https://example.org
curl -b cookies.txt https://example.org
ldapsearch -x -W -b dc=example
openssl rsa -passin env:KEY -in key.pem
unzip -p a.zip readme
htpasswd -c .htpasswd bob
ssh-keygen -N "" -f id -C "me"
ssh-keygen -N '' -f id
tool --password-file /run/secret --token TOKEN
the --password flag is gone
Cookie: name=value
Cookie: session=${SESSION}
Cookie: session=<id>
cookie: chocolate chip
cookie = request.cookies.get("sid")
def read(cookie: str = None): ...
the Cookie: header is missing
https://example.org/search?q=token&page=2&key=SHOP-1234&code=404
https://example.org/get?key=photos/2026/a1b2c3.jpg
https://example.org/commit/3f2a9c1e7b4d6a8f0c5e9b1d3a7f6c2e4b8d0a1f?w=1
https://example.org/docs/webhooks/webhook-events-and-payloads
https://example.org/src/hooks/useLocalStorageState2.ts
https://api.telegram.org/bot<token>/getMe
https://example.org/?token=${TOKEN}&signature=required
| password | string | required |
| password | The user's password, 8 to 64 characters |
| password | varchar(255) |
| password | argon2id |
| user | password | created_at |
| token | 2026-03-02 |
| max_tokens | 4096000 |
cat password | sha256sum
grep token | base64
def sign(text: str | bytes, key: Ed25519PrivateKey | Ed448PrivateKey): ...
PrivateKey = rust.hpke.MLKEM768X25519PrivateKey
Cookie: missing from the request; retries=3
Passwort: vergessen?
Passwort: erforderlich
Passwort: 12-stellig
Passwort geändert: 2026-03-02T10:00
Das Passwort ist abgelaufen.
Mot de passe : obligatoire
contraseña: mínimo 8 caracteres
clave primaria: usuario2id
enclave: build2026x
senha = request.form["senha"]
"Passwort": "Password"
Пароль: не менее 8 символов
密码：至少8位
密码是必填的
密码：SHA256加密
password：必填
パスワードは8文字以上です
비밀번호: 필수"""
INNOCENT = [
    *INNOCENT_LINES.splitlines(),
    "| Field | Password |\n|---|---|\n| login | required |\n| api | bcrypt |",
    "fixed in 3f2a9c1e7b4d6a8f0c5e9b1d3a7f6c2e4b8d0a1f",
    "sha256:" + "ab12" * 16,
    "id 550e8400-e29b-41d4-a716-446655440000",
    "password = get_password()",
    "password = self.password",
    "connect(user=user, password=password)",
    "def login(password: str, token: Token) -> None:",
    "token = tokens[0]",
    "token = next_token",
    'token = "identifier"',
    'api_key = os.environ["API_KEY"]',
    "API_KEY=$API_KEY",
    "password: ${DB_PASSWORD}",
    "postgres://app:${PASSWORD}@db",
    "max_tokens=4096",
    "if password == other: pass",
    "The password: it must be long.",
    "secret: true",
    "PWD=/home/someone/project",
    "the task-runner-for-background-jobs and sk-learn-compatible-estimators",
    "Bearer authentication is used",
    "https://example.org:8080/users/@someone",
    "git@example.org:team/project.git",
    "Token::new(1)",
    'input("Enter password: ").strip("x")',
    'print("Password:", pw, "end")',
    'os.environ.get("DB_PASSWORD", "")',
    'PASSWORD=os.environ["X"]',
    "def f(password: SecretStr):",
    "password: String!",
    "test_reset_password: PASSED",
    "PWD=/Users/someone OLDPWD=/tmp",
    "second_pass=results first_pass: 1500ms",
    "api_key = settings.api_key_v2",
    "next_token = token_ids_2",
    "Unexpected token: 'foo/bar/baz2'",
    "cat: /etc/passwd: root",
    "MAX_TOKEN=10000000",
    "cache_key=3f2a9c1e7b4d6a8f0c5e9b1d3a7f6c2e",
    "build_key: 3f2a9c1e7b4d6a8f0c5e9b1d3a7f6c2e4b8d0a1f",
    "git checkout sk-1234-fix-the-login-redirect-loop",
    "the tests pass python3.12 now, and the password reset works",
    "-----BEGIN PUBLIC KEY-----\nMIIBIjANBgkqhkiG9w0BAQEFAAOC\n-----END PUBLIC KEY-----",
]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_goes_whole(secret):
    assert redact(f"use {secret} here") == f"use {MASK} here"
    assert redact(json.dumps(f"use\n{secret}\nhere")) == json.dumps(f"use\n{MASK}\nhere")


@pytest.mark.parametrize(("template", "secret"), IN_CONTEXT)
def test_only_the_secret_goes(template, secret):
    cleaned = redact(template.format(secret))
    assert cleaned == template.format(MASK)
    assert redact(cleaned) == cleaned


@pytest.mark.parametrize(
    "template",
    [
        "密码：{}，好",
        "Пароль: «{}»",
        "é\n| a | token | {} |",
        "é\nsshpass -p {}\nx",
        "Cookie: a={}\nx",
        "x\napi_key: {}",
    ],
)
def test_a_secret_goes_from_json_source(template):
    assert redact(json.dumps({"text": template.format(PASSWORD)})) == json.dumps(
        {"text": template.format(MASK)}
    )


@pytest.mark.parametrize("text", INNOCENT)
def test_hashes_code_and_prose_stay(text):
    assert redact(text) == text


@given(st.integers(1, 400), st.sampled_from(SECRETS))
def test_a_secret_is_found_across_chunks(size, secret):
    text = f"{'word ' * 200}{secret} {'word ' * 200}"
    chunks = [text[i : i + size] for i in range(0, len(text), size)]
    assert "".join(redact_stream(chunks, overlap=300)) == redact(text)


REPEATED = [
    *("password=", "password: '", "token=a.b(", "sk-", "eyJ", "://a:@", "Bearer ", KEY_BLOCK[:31], "x"),
    *("curl -", "mysql -u '", "htpasswd -b ", "echo -n ", " --pass ", "Cookie:", "cookie: a;", "://a/hook/"),
    *("?key=", "|token", "密码", "Пароль от ", "passwort 1", "\\u5bc6"),
]


@pytest.mark.parametrize("unit", REPEATED)
def test_repetitive_text_does_not_hang(unit):
    began = time.process_time()
    assert redact(unit * (262_144 // len(unit)) + f" ghp_{RANDOM}").count(RANDOM) == 0
    assert time.process_time() - began < 5


def test_a_secret_never_reaches_the_disk(home):
    with Memory() as memory:
        memory.add(f"db is postgres://u:{RANDOM}@db", title=f"ghp_{RANDOM}", tags=[f"hf_{RANDOM}"])
    run("inbox", "post", f"ghp_{RANDOM}", "--body", f"token={RANDOM}")
    assert files_holding(home, RANDOM) == []
    assert exported()[0]["text"] == f"db is postgres://u:{MASK}@db"


def test_other_writers_secrets_are_gone_after_a_drain(home):
    append(
        home,
        {"text": f"key ghp_{RANDOM}", "note": {"password": RANDOM, "passwd": 8675309123}},
        {"text": f'config {{"password": "{RANDOM}"}}', "visibility": f"ghp_{RANDOM}"},
        {"text": "word " * 209_710 + f"ghp_{RANDOM} " + "word " * 1000},
        f'{{"text": "torn\\nghp_{RANDOM}'.encode(),
    )
    done = run("drain")
    assert len(dead_letters(home)) == 3
    assert files_holding(home, RANDOM[:12]) == files_holding(home, RANDOM[-12:]) == []
    assert files_holding(home, "8675309123") == []
    assert RANDOM not in done.stdout + done.stderr


@pytest.mark.parametrize("form", ["haslo is '{}'", "| senha | {} |", "kennwort: {}", "sifre is `{}`"])
def test_a_password_without_digits_is_found_behind_any_sign_of_a_value(form):
    assert redact(form.format("aBcDeFgH")) == form.format("[REDACTED]")
