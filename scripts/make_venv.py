"""Make a virtual environment with pip in it, also where the system's Python lacks `ensurepip`."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import urllib.request
import venv

GET_PIP = "https://bootstrap.pypa.io/get-pip.py"


def add_pip(python):
    """Debian and Ubuntu keep ensurepip in a package that only root can install."""
    if importlib.util.find_spec("pip"):
        borrowed = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "pip"]
        if subprocess.call(borrowed) == 0:
            return
    with tempfile.TemporaryDirectory() as folder:
        script, _ = urllib.request.urlretrieve(GET_PIP, os.path.join(folder, "get-pip.py"))
        subprocess.check_call([python, script, "--quiet"])


def main(folder):
    if sys.version_info < (3, 11):  # noqa: UP036 - runs before anything has checked the version
        sys.exit("lanemem needs Python 3.11 or newer. Name one with: make PYTHON=python3.11")
    has_ensurepip = importlib.util.find_spec("ensurepip") is not None
    venv.create(folder, with_pip=has_ensurepip, symlinks=True)
    if has_ensurepip:
        return
    try:
        add_pip(os.path.join(folder, "bin", "python"))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"This Python has no pip, and fetching it failed ({error}). Install python3-venv.")


if __name__ == "__main__":
    main(sys.argv[1])
