#!/usr/bin/env bash
# Usage: tools/dist_train.sh CONFIG PROCESSES [arguments of tools/train.py]
set -euo pipefail
exec "$(dirname "$0")/launch.sh" train "${2:?usage: $0 CONFIG PROCESSES [arguments]}" "$1" "${@:3}"
