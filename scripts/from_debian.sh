#!/bin/sh
# from_debian.sh FOLDER PACKAGE: unpack a Debian package, and whatever it needs that is not installed, into a
# folder. It needs no root.
set -u
root=$1
command -v apt-get >/dev/null || exit 1
mkdir -p "$root/lists/partial" "$root/archives/partial"
# Package lists of our own, since only root may update the system's.
set -- "$2" -qq -o "Dir::State::Lists=$root/lists" -o "Dir::Cache=$root" -o Debug::NoLocking=1
package=$1
shift
apt-get "$@" update >/dev/null 2>&1
apt-get "$@" install --yes --download-only --reinstall --no-install-recommends "$package" >/dev/null 2>&1
for archive in "$root"/archives/*.deb; do dpkg-deb --extract "$archive" "$root" 2>/dev/null; done
rm -rf "$root/lists" "$root/archives" "$root"/*.bin
[ -d "$root/usr" ]
