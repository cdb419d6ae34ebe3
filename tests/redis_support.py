"""A real redis-server on a free loopback port."""

import secrets
import socket
import subprocess
import threading
from collections import deque
from contextlib import suppress

import psutil
import redis

from support import ROOT, eventually, skip_without

PROGRAM = ROOT / ".tools/bin/redis-server"
# Below the ports of lanes, and those that the system gives to any connection.
_PORTS = range(12_000, 20_000)
_MOST_RESERVED = 20
_reservations = deque()


def free_port():
    """A UDP socket of the same number keeps other tests off it, also while its server is down."""
    if len(_reservations) == _MOST_RESERVED:
        _reservations.popleft().close()
    _reservations.append(reservation := socket.socket(type=socket.SOCK_DGRAM))
    while True:
        address = ("127.0.0.1", secrets.choice(_PORTS))
        with suppress(OSError), socket.socket() as probe:
            probe.bind(address)
            reservation.bind(address)
            return address[1]


class RedisServer:
    def __init__(self, folder, *options):
        if not PROGRAM.exists():
            skip_without("needs redis-server: put one on PATH (apt, brew or conda), then run `make test`")
        folder.mkdir()
        self.folder, self.options, self.port = folder, list(map(str, options)), free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        log = self.folder / "log"
        settings = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--appendonly", "yes"]
        with open(log, "wb") as output:
            self.process = subprocess.Popen(
                [PROGRAM, *settings, *self.options], cwd=self.folder, stdout=output
            )
        eventually(lambda: "Ready to accept" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def depth(self):
        return self.client.xlen("lanemem:{test}:queue")


class Address:
    """Stands for a primary's DNS name: new connections go to `server`, and old ones stay where they are."""

    def __init__(self, server):
        self.server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self.server.port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_relay, args=ends, daemon=True).start()


def _relay(source, target):
    with suppress(OSError), source:
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)


def forwarders(folder):
    """The live detached forwarders of the homes under a folder."""
    found = []
    for lock in folder.rglob("redis.forwarder.lock"):
        for process in psutil.process_iter(["cmdline"]):
            with suppress(psutil.Error):
                is_forwarder = (
                    process.info["cmdline"]
                    and process.info["cmdline"][-1] == "lanemem.access.forwarder_process"
                )
                if is_forwarder and str(lock) in (file.path for file in process.open_files()):
                    found.append(process)
    return found


def end_forwarders(folder):
    for process in forwarders(folder):
        with suppress(psutil.Error):
            process.kill()
