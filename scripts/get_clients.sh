#!/bin/sh
# Put the pinned coding agents into .tools/clients for the tests, without root. Having no npm is no
# error here: the tests that need the clients then say so.
set -u
folder="$(cd "$(dirname "$0")/.." && pwd)/.tools/clients"
pinned="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0"

[ "$(cat "$folder/pinned" 2>/dev/null)" = "$pinned" ] && exit
command -v npm >/dev/null || exit 0
echo "Fetching $pinned into .tools"
mkdir -p "$folder"
# shellcheck disable=SC2086
npm install --prefix "$folder" --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error $pinned &&
    echo "$pinned" >"$folder/pinned"
exit 0
