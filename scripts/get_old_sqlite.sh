#!/bin/sh
# Put old versions of SQLite's library under .tools/sqlite for the tests: the oldest that lanemem accepts, and
# the one before. Having none is no error here: the tests that need them then say so.
set -u
folder="$(cd "$(dirname "$0")/.." && pwd)/.tools/sqlite"

for version in 3.34.0 3.35.2; do
    for conda in micromamba mamba conda; do
        [ -e "$folder/$version/lib/libsqlite3.so.0" ] && break
        command -v "$conda" >/dev/null || continue
        echo "Fetching SQLite $version into .tools"
        "$conda" create --quiet --yes --prefix "$folder/$version" --override-channels --channel conda-forge \
            "sqlite=$version" >/dev/null
    done
done
exit 0
