#!/bin/bash
# set-version.sh VERSION: raise the version in galaxy.yml, and copy it to the code that benches get.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ ${1:-} =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || { echo "usage: $0 MAJOR.MINOR.PATCH" >&2; exit 2; }
sed -i "s/^version: .*/version: $1/" galaxy.yml
sed -i "s/^VERSION = .*/VERSION = \"$1\"/" plugins/module_utils/_benchlease/version.py
