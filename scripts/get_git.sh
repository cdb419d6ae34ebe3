#!/bin/sh
# Put a git that knows the reftable format under .tools/git for the tests, unless the system's does. Having
# none is no error here: the tests that need it then say so.
set -u
folder="$(cd "$(dirname "$0")/.." && pwd)/.tools/git"

git init -h 2>&1 | grep -q ref-format && exit
for conda in micromamba mamba conda; do
    [ -x "$folder/bin/git" ] && break
    command -v "$conda" >/dev/null || continue
    echo "Fetching a newer git into .tools"
    "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "git>=2.45" >/dev/null
done
exit 0
