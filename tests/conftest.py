import gc
import os
import shutil
import signal
import subprocess
import tempfile
import time
import venv
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import patience
import warm_start
from client_support import Clients
from lanemem import limits
from redis_support import RedisServer, end_forwarders
from support import LANEMEM, eventually, make_repository

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
patience.lengthen_waits()

_MEMORY_DISK = "/dev/shm"
_SECONDS_BEFORE_MIDNIGHT = 30


def pytest_configure():
    """Keep the tests' files in memory, where there is room and they may be executed."""
    if not os.access(_MEMORY_DISK, os.W_OK) or os.statvfs(_MEMORY_DISK).f_flag & os.ST_NOEXEC:
        return
    if shutil.disk_usage(_MEMORY_DISK).free > 2048 * limits.MIB:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _MEMORY_DISK)


def pytest_sessionstart():
    """`nohup` and `&` ignore these, and so would the commands that the tests send them to."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            # Unlike SIG_IGN, a handler is not inherited.
            signal.signal(number, lambda *details: None)


def pytest_collection_finish():
    """What has been loaded by now stays, and need not be searched for garbage again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def tmp_path(tmp_path, request):
    """A real disk is for the tests that ask for one, and for the clients, whose sandboxes hide /dev."""
    if request.node.get_closest_marker("on_disk") or "clients" in request.fixturenames:
        with tempfile.TemporaryDirectory(prefix="lanemem-test-", ignore_cleanup_errors=True) as folder:
            yield Path(folder).resolve()
    else:
        # pytest uses a name again once its folder is gone, and an earlier test's process may still be ending.
        yield Path(tempfile.mkdtemp(dir=tmp_path))


@pytest.fixture(autouse=True, scope="session")
def bare_python(tmp_path_factory):
    """Every run starts the Python on the PATH. A version manager's shim would take ten times as long."""
    folder = tmp_path_factory.mktemp("python")
    venv.create(folder, symlinks=True)
    (folder / "bin/pytest").symlink_to(Path(LANEMEM).with_name("pytest"))
    os.environ["PATH"] = os.pathsep.join((str(folder / "bin"), os.environ["PATH"]))


@pytest.fixture(autouse=True)
def within_one_day():
    """Daily logs and jobs go by the date, so a test that would begin just before midnight waits for it."""
    for offset in (0, time.localtime().tm_gmtoff):
        seconds_left = -(time.time() + offset) % 86_400
        if seconds_left < _SECONDS_BEFORE_MIDNIGHT:
            time.sleep(seconds_left + 1)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Give every test a scratch home, and keep it from the user's own settings."""
    for name in list(os.environ):
        if name.startswith(("LANEMEM_", "GEMINI_CLI_LANEMEM_", "GIT_")) or name == "EMAIL":
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANEMEM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "user/.claude"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "user/.codex"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A checkout to stand in, whose home is the default one."""
    folder = make_repository(tmp_path / "Zoë Test" / "my repo")
    monkeypatch.delenv("LANEMEM_HOME", raising=False)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def spawn():
    """Start processes that do not outlive the test. lanemem's are warm, unless they are to be `cold`."""
    started = []

    def start(*command, env=None, cold=False, **options):
        begin = warm_start.start if command[0] == LANEMEM and not cold else subprocess.Popen
        started.append(begin(list(map(str, command)), env=os.environ | (env or {}), **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def start_worker(spawn):
    def start(env=None):
        log = f"worker-{os.urandom(4).hex()}.log"
        with open(log, "wb") as file:
            process = spawn(LANEMEM, "worker", "--json", env=env, stderr=file)
        process.log = Path(log).absolute()
        eventually(lambda: "worker started" in process.log.read_text())
        return process

    return start


@pytest.fixture
def clients(tmp_path):
    return Clients(tmp_path)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def start_redis(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEMEM_REDIS_TIMEOUT", str(patience.SECONDS))
    servers = []

    def start(*options):
        servers.append(RedisServer(tmp_path / f"redis{len(servers)}", *options))
        servers[-1].start()
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
    end_forwarders(tmp_path)


@pytest.fixture
def redis_server(start_redis, monkeypatch):
    """A real server that every home of the test uses."""
    server = start_redis()
    monkeypatch.setenv("LANEMEM_REDIS_URL", server.url)
    monkeypatch.setenv("LANEMEM_REDIS_NAMESPACE", "test")
    return server


@pytest.fixture(params=["jsonl", "redis"])
def either_queue(request):
    if request.param == "redis":
        request.getfixturevalue("redis_server")
    return request.param
