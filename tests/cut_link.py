"""Run in a network namespace that has only loopback: relay a port to a Unix socket, and start a command.

The relay is the namespace's one link. Stopping its process cuts that, with no connection closed.
"""

import asyncio
import os
import sys
from pathlib import Path

from model_server import raise_loopback


async def relay(port, path, ready):
    async def pump(source, target):
        try:
            while data := await source.read(65536):
                target.write(data)
                await target.drain()
        finally:
            target.close()

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_unix_connection(path)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True)

    await asyncio.start_server(serve, "127.0.0.1", port)
    os.write(ready, b"!")
    parent = os.getppid()
    while os.getppid() == parent:
        await asyncio.sleep(0.2)


def main(port, path, pid_file, *command):
    raise_loopback()
    waiting, ready = os.pipe()
    if relay_id := os.fork():
        Path(pid_file).write_text(str(relay_id))
        os.read(waiting, 1)
        os.execv(command[0], command)
    asyncio.run(relay(int(port), path, ready))


if __name__ == "__main__":
    main(*sys.argv[1:])
