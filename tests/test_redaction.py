import json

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
INNOCENT = [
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


@pytest.mark.parametrize("text", INNOCENT)
def test_hashes_code_and_prose_stay(text):
    assert redact(text) == text


@given(st.integers(1, 400), st.sampled_from(SECRETS))
def test_a_secret_is_found_across_chunks(size, secret):
    text = f"{'word ' * 200}{secret} {'word ' * 200}"
    chunks = [text[i : i + size] for i in range(0, len(text), size)]
    assert "".join(redact_stream(chunks, overlap=300)) == redact(text)


@pytest.mark.parametrize(
    "unit", ["password=", "password: '", "token=a.b(", "sk-", "eyJ", "://a:@", "Bearer ", KEY_BLOCK[:31], "x"]
)
def test_repetitive_text_does_not_hang(unit):
    assert redact(unit * (262_144 // len(unit)) + f" ghp_{RANDOM}").count(RANDOM) == 0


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
