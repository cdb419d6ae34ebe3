"""`python -m lanemem.acp COMMAND...`, with the prompt on standard input."""

import asyncio
import logging
import sys

from lanemem.acp.turn import Turn
from lanemem.config import Settings

if __name__ == "__main__":
    # The package would print a traceback for each message of a kind that it does not know.
    logging.getLogger("acp").setLevel(logging.CRITICAL)
    prompt = sys.stdin.buffer.read().decode(errors="replace")
    sys.exit(asyncio.run(Turn(sys.argv[1:], Settings(None)).take(prompt)))
