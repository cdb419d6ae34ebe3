"""For `doctor`: whether the clients' hooks have really fired. A client skips them in silence."""

from __future__ import annotations

import os

from lanemem import files, times
from lanemem.access.doctor import OK, WARNING, Finding
from lanemem.clients import wiring
from lanemem.connect.client_files import TRUST, ClientFiles
from lanemem.errors import LanememError
from lanemem.home import Home


def findings(home: Home) -> list[Finding]:
    client_files = ClientFiles(home, wiring.program(), [])
    fired = files.names_in(home.hooks_fired)
    found = []
    for client in TRUST:
        try:
            is_connected = client_files.is_connected(client)
        except LanememError as error:
            found.append(Finding("hooks", WARNING, f"{client}: {error}", "Mend that file."))
            continue
        if client in fired:
            last = os.stat(os.path.join(home.hooks_fired, client)).st_mtime_ns // 1000
            found.append(Finding("hooks", OK, f"{client}'s last fired {times.age(last)}"))
        elif is_connected and not wiring.hooks(client, ["lanemem"]):
            found.append(Finding("hooks", OK, f"{client} is connected, and has no hooks"))
        elif is_connected:
            detail = f"{client} is connected, but none of its hooks has fired yet."
            found.append(Finding("hooks", WARNING, detail, f"Start a session here. {TRUST[client]}"))
    return found or [Finding("hooks", OK, "no client is connected, and none has fired")]
