"""The entry point: set up the streams, route the command, and turn errors into messages."""

import gc
import os
import sys

from lanemem import children
from lanemem.cli import fast, output
from lanemem.errors import LanememError, UsageError, describe


def main() -> None:
    # Any read may drain, which makes many objects and no cycles. The usual rate would cost it a tenth.
    gc.set_threshold(100_000)
    children.restore_variables()
    output.set_up_streams()
    wants_help = "-h" in sys.argv or "--help" in sys.argv
    if sys.argv[1:2] == ["hook"] and not wants_help:
        fast.hook([os.fsencode(argument).decode(errors="surrogateescape") for argument in sys.argv[2:]])
    try:
        arguments = [_as_typed(argument) for argument in sys.argv[1:]]
        try:
            if fast.run(arguments):
                sys.stdout.flush()
                os._exit(0)  # All is closed and written. Unloading Python would add a tenth to the command.
            from lanemem.cli.app import build

            build(*arguments[:1])(args=arguments, prog_name="lanemem")
        finally:
            gc.freeze()  # Spares Python's exit a search of every object.
            sys.stdout.flush()
    except LanememError as error:
        output.notice(str(error))
        sys.exit(error.exit_code)
    except BrokenPipeError:
        # The reader has seen enough, as with `| head`. Keep Python from trying again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        output.notice(describe(error))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def _as_typed(argument: str) -> str:
    """Read an argument as UTF-8 if it is, whatever the locale claims."""
    try:
        return os.fsencode(argument).decode()
    except UnicodeDecodeError:
        if any("\udc80" <= character <= "\udcff" for character in argument):
            raise UsageError(
                "an argument is neither UTF-8 nor in the locale's encoding. Pass UTF-8."
            ) from None
        return argument
