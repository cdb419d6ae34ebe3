#!/bin/sh
# Put Debian's Chromium at .tools/bin/chromium for the page's test, unless there is one. Having none is no
# error here: that test then says so.
set -u
tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
browser="$tools/bin/chromium"

for found in "$browser" chromium chromium-browser google-chrome; do
    "$found" --version >/dev/null 2>&1 && exit
done
echo "Fetching Chromium into .tools"
sh "$(dirname "$0")/from_debian.sh" "$tools/chromium" chromium || exit 0
mkdir -p "$tools/bin"
cat >"$browser" <<'WRAPPER'
#!/bin/sh
root="$(dirname "$0")/../chromium"
for folder in "$root"/usr/lib/*-gnu* "$root"/usr/lib/*-gnu*/pulseaudio "$root"/lib/*-gnu*; do
    LD_LIBRARY_PATH="$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
export LD_LIBRARY_PATH
exec "$root/usr/lib/chromium/chromium" "$@"
WRAPPER
chmod +x "$browser"
"$browser" --version >/dev/null 2>&1 || rm -f "$browser"
