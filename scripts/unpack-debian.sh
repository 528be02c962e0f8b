#!/usr/bin/env bash
# Usage: unpack-debian.sh FOLDER SUITE ARCHITECTURE alone|whole|source PACKAGE...
# Unpacks packages of any Debian suite into FOLDER, alone, with all that they depend on, or as their makers' source.
# A package may be one of apt's patterns. Nothing is installed: apt runs with its own sources and lists, and needs no root.
set -euo pipefail

folder=$(realpath -m "$1") suite=$2 architecture=$3 extent=$4
shift 4

# shellcheck disable=SC2016 # The variable is apt's.
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)}
[[ $mirror ]] || { echo "unpack-debian: apt knows no Debian mirror; set DEBIAN_MIRROR to one" >&2 && exit 1; }

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,archives}/partial "$folder"
touch "$state/status"
[[ $extent == source ]] && kind=deb-src || kind=deb
echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
apt=(apt-get --yes -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
    -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false
    -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Dir::Etc::Parts=/dev/null
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o Debug::NoLocking=true)

"${apt[@]}" update --error-on=any
cd "$state/archives"
if [[ $extent == source ]]; then
    "${apt[@]}" source --download-only "$@"
    tar --extract --strip-components=1 --directory "$folder" --file ./*.orig.tar.*
    exit
elif [[ $extent == whole ]]; then
    "${apt[@]}" install --download-only --no-install-recommends "$@"
else
    "${apt[@]}" download "$@"
fi
for package in *.deb; do
    dpkg-deb --extract "$package" "$folder"
done
