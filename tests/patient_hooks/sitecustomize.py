"""With this folder on PYTHONPATH, a hook that a client or a shell starts has the waits of `patience`."""

import os
import sys

if "hook" in sys.orig_argv:
    import runpy

    runpy.run_path(os.path.join(os.path.dirname(__file__), "../patience.py"), run_name="__main__")
