#!/bin/sh
# Put a redis-server at .tools/bin/redis-server for the tests, without root. Having none is no error
# here: the tests that need one then say so.
set -u
tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
server="$tools/bin/redis-server"
works() { "$server" --version >/dev/null 2>&1; }

from_debian() {
    root="$tools/redis"
    sh "$(dirname "$0")/from_debian.sh" "$root" redis-tools || return 1
    # Debian ships one program, which acts as the server when it is called by that name.
    ln -sf redis-check-rdb "$root/usr/bin/redis-server" 2>/dev/null || return 1
    cat >"$server" <<'WRAPPER'
#!/bin/sh
root="$(dirname "$0")/../redis"
for folder in "$root"/usr/lib/*-gnu* "$root"/lib/*-gnu*; do LD_LIBRARY_PATH="$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; done
export LD_LIBRARY_PATH
exec "$root/usr/bin/redis-server" "$@"
WRAPPER
    chmod +x "$server" && works
}

from_conda_forge() {
    for conda in micromamba mamba conda; do
        command -v "$conda" >/dev/null || continue
        "$conda" create --quiet --yes --prefix "$tools/conda" --override-channels --channel conda-forge redis-server &&
            ln -sf "$tools/conda/bin/redis-server" "$server" && works && return
    done
    return 1
}

works && exit
mkdir -p "$tools/bin"
rm -f "$server"
if found=$(command -v redis-server); then
    ln -s "$found" "$server"
else
    echo "Fetching redis-server into .tools"
    from_debian || from_conda_forge || rm -f "$server"
fi
