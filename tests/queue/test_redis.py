"""One home and Redis: connecting, forwarding and outages."""

import os
import shutil
import signal
import subprocess
import tempfile

import pytest
import redis

from lanemem import Memory
from lanemem.access.writer import Writer
from lanemem.config import Settings
from redis_support import forwarders, free_port
from support import (
    ROOT,
    append,
    ask,
    dead_letters,
    eventually,
    exported,
    files_holding,
    recalled,
    run,
    skip_without,
    suspend,
)

PASSWORD = "Zq7Kd93mXw2L"


def using(url):
    return {"LANEMEM_REDIS_URL": url, "LANEMEM_REDIS_NAMESPACE": "test"}


def round_trip(url):
    assert ask("add", "episode", "heron", "--wait", env=using(url))["state"] == "queued"
    assert ask("status", env=using(url))["depth"]["stream"] == 1
    assert ask("drain", env=using(url))["applied"] == 1


def test_a_password_works_and_is_never_shown(start_redis, home):
    server = start_redis("--requirepass", f"{PASSWORD}/@")
    address = f"127.0.0.1:{server.port}"
    round_trip(f"redis://:{PASSWORD}%2F%40@{address}/3")
    for url in (
        f":{PASSWORD}@{address}",
        f":{PASSWORD}/@{address}",
        f":{PASSWORD}",
        f"{address}?password={PASSWORD}&x=1",
    ):
        for command in ("drain", "status", "doctor"):
            done = run(command, env=using(f"redis://{url}"), code=None)
            assert "Redis" in done.stdout + done.stderr
            assert PASSWORD.lower() not in (done.stdout + done.stderr).lower()
    assert files_holding(home, PASSWORD) == []


@pytest.mark.parametrize(
    "options",
    [
        "decode_responses=True",
        "decode_responses=False",  # redis-py takes any text for true.
        "protocol=3&legacy_responses=false",
        "encoding=utf-16&encoding_errors=none",
        "max_connections=1&socket_timeout=0&timeout=5&retry_on_error=x",
    ],
)
def test_an_applications_options_in_the_url_change_nothing(options, start_redis, start_worker, tmp_path):
    url = f"{start_redis().url}?{options}"
    round_trip(url)
    start_worker(using(url))
    eventually(lambda: ask("status", env=using(url))["redis"]["workers"])
    guest = using(url) | {"LANEMEM_HOME": str(tmp_path / "guest")}
    run("add", "episode", "Zoë saw an egret", "--wait", env=guest)
    assert recalled("egret", env=guest) == ["Zoë saw an egret"]


def test_options_that_say_how_to_reach_the_server_are_used(start_redis):
    server = start_redis("--requirepass", f"{PASSWORD}&+")
    round_trip(f"redis://127.0.0.1:{server.port}?db=3&decode_responses=1&password={PASSWORD}%26%2B")
    with redis.Redis("127.0.0.1", server.port, password=f"{PASSWORD}&+") as client:
        assert list(client.info("keyspace")) == ["db3"]


@pytest.mark.parametrize("option", ["retry=3", "parser_class=x", "credential_provider=x", f"{PASSWORD}=1"])
def test_an_unknown_option_in_the_url_is_refused(option, start_redis):
    complaint = run("drain", env=using(f"{start_redis().url}?{option}"), code=2).stderr
    assert "unknown option" in complaint and PASSWORD not in complaint


def test_a_unix_socket_works(start_redis):
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        start_redis("--unixsocket", f"{folder}/socket")
        round_trip(f"unix://{folder}/socket")


def test_tls_works_and_checks_the_certificate(start_redis, tmp_path):
    if not shutil.which("openssl"):
        skip_without("needs the openssl command, to make a certificate")
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    start_redis(
        "--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"
    )
    assert "certificate" in run("drain", env=using(f"rediss://127.0.0.1:{port}"), code=1).stderr
    round_trip(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}")


def test_the_example_config_loads(start_redis, home):
    home.mkdir()
    shutil.copy(ROOT / "configs/redis.toml", home / "config.toml")
    server = start_redis()
    assert ask("status", env={"LANEMEM_REDIS_URL": server.url})["redis"]["namespace"] == "shop"


@pytest.mark.parametrize("name", ["LANEMEM_REDIS_URL", "LANEMEM_REDIS_NAMESPACE"])
def test_url_and_namespace_are_both_needed(name):
    assert "both" in run("add", "episode", "x", env={name: "redis://localhost"}, code=2).stderr


def test_the_library_forwards_in_the_same_call(redis_server, tmp_path):
    with Memory() as memory:
        memory.add("heron")
    assert (redis_server.depth(), forwarders(tmp_path)) == (1, [])


def test_many_adds_start_one_forwarder_that_exits_when_idle(redis_server, tmp_path):
    for number in range(20):
        assert ask("add", "episode", f"note {number}")["state"] == "spooled"
        assert len(forwarders(tmp_path)) <= 1
    eventually(lambda: redis_server.depth() == 20 and forwarders(tmp_path) == [])
    assert ask("drain") == {"applied": 20, "duplicates": 0, "rejected": 0}
    assert [row["text"] for row in exported()] == [f"note {number}" for number in range(20)]
    assert redis_server.depth() == 0


def test_an_outage_loses_nothing(redis_server):
    redis_server.kill()
    Memory().add("first")
    assert ask("add", "episode", "second", "--wait")["state"] == "spooled"
    assert "not available" in run("flush", code=1).stderr
    assert ask("status").items() >= {"pending": 2, "healthy": False}.items()
    redis_server.start()
    eventually(lambda: redis_server.depth() == 2)
    redis_server.kill()
    redis_server.start()
    assert ask("drain")["applied"] == 2


def test_a_server_that_hangs_holds_up_no_write_for_long(redis_server):
    suspend(redis_server.process)
    assert (
        ask("add", "episode", "heron", "--wait", env={"LANEMEM_REDIS_TIMEOUT": "0.2"})["state"] == "spooled"
    )
    redis_server.process.send_signal(signal.SIGCONT)
    run("drain")
    assert recalled("heron") == ["heron"]


def test_a_server_that_is_out_of_memory_loses_nothing(redis_server, home):
    redis_server.client.config_set("maxmemory", 1)
    append(home, {"text": "heron"})
    assert "maxmemory" in run("flush", code=1).stderr
    redis_server.client.config_set("maxmemory", 0)
    assert ask("flush") == {"forwarded": 1}


def test_other_writers_lines_are_checked_and_redacted_before_redis(redis_server, home):
    append(home, {"text": f"password={PASSWORD}"}, b"broken\n")
    assert ask("flush") == {"forwarded": 1}
    assert files_holding(redis_server.folder, "REDACTED") and len(dead_letters(home)) == 1
    assert files_holding(redis_server.folder, PASSWORD) == files_holding(home, PASSWORD) == []


def test_with_redis_down_the_owner_answers_behind_and_keeps_each_writers_order(redis_server, home):
    run("drain")
    redis_server.kill()
    append(home, {"text": "heron 1"})
    answer = ask("recall", "heron")
    assert (len(answer["hits"]), answer["behind"]) == (1, True)
    redis_server.start()
    Memory().add("heron 2")
    redis_server.kill()
    append(home, {"text": "heron 3"})
    assert ask("recall", "heron")["behind"]
    redis_server.start()
    assert [row["text"] for row in exported()] == ["heron 1", "heron 2", "heron 3"]


def test_doctor_names_settings_that_lose_data(redis_server):
    assert ask("doctor")["ok"]
    redis_server.client.config_set("appendonly", "no")
    redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
    said = run("doctor", code=1).stdout
    assert "appendonly yes" in said and "maxmemory-policy noeviction" in said
    redis_server.kill()
    assert "Start Redis" in run("doctor", code=1).stdout


def test_a_python_that_cannot_spawn_into_a_session_still_forwards(redis_server, monkeypatch):
    def spawn(*arguments, setsid=False, real=os.posix_spawn, **options):
        if setsid:
            raise NotImplementedError
        return real(*arguments, **options)

    monkeypatch.setattr(os, "posix_spawn", spawn)
    writer = Writer(Settings())
    writer.append(writer.memory("heron", "episode"))
    assert writer.leave_to_forwarder() == "spooled"
    eventually(lambda: ask("status")["depth"]["stream"] == 1)
