"""`python -m lanemem.acp COMMAND...`, with the prompt on standard input."""

import asyncio
import gc
import logging
import sys

from lanemem.config import Settings


def main() -> int:
    # The protocol's package makes hundreds of models as it loads, and none is ever garbage.
    gc.disable()
    from lanemem.acp.turn import Turn

    gc.freeze()
    gc.enable()
    # The package would print a traceback for each message of a kind that it does not know.
    logging.getLogger("acp").setLevel(logging.CRITICAL)
    prompt = sys.stdin.buffer.read().decode(errors="replace")
    return asyncio.run(Turn(sys.argv[1:], Settings(None)).take(prompt))


if __name__ == "__main__":
    sys.exit(main())
