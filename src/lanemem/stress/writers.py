"""The writers. Each writes `<name> <number>` in bursts until a stop file appears, then prints its count.

They also stop if the trial's process is gone. Run as a program, this module is the library writer.
"""

import os
import sys
import time

from lanemem import Memory, children

_BURST = 10
_PAUSE_SECONDS = 0.5

_SHELL = f"""
name=$1 stop=$2 queue="$LANEMEM_HOME/queue.jsonl" n=0
[ "$3" = hold ] && exec 3>>"$queue"
until [ -e "$stop" ] || ! kill -0 $PPID; do
    for _ in {" ".join("x" * _BURST)}; do
        line="{{\\"text\\": \\"$name $n\\", \\"agent\\": \\"$LANEMEM_AGENT\\"}}"
        if [ "$3" = hold ]; then echo "$line" >&3; else echo "$line" >>"$queue"; fi || exit 1
        n=$((n + 1))
    done
    sleep {_PAUSE_SECONDS}
done
echo $n
"""


def command(number: int, name: str, stop_file: str) -> list[str]:
    """Every other writer is a shell, and every third shell keeps the queue file open throughout."""
    if number % 2:
        manner = "hold" if number % 3 == 0 else "reopen"
        return ["/bin/sh", "-c", _SHELL, "sh", name, stop_file, manner]
    return children.python(__name__, name, stop_file)


def main(name: str, stop_file: str) -> None:
    parent = os.getppid()
    written = 0
    with Memory() as memory:
        while not os.path.exists(stop_file) and os.getppid() == parent:
            for _ in range(_BURST):
                memory.add(f"{name} {written}")
                written += 1
            time.sleep(_PAUSE_SECONDS)
    print(written)


if __name__ == "__main__":
    main(*sys.argv[1:])
