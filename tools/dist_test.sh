#!/usr/bin/env bash
# Usage: tools/dist_test.sh [CONFIG] CHECKPOINT PROCESSES [arguments of tools/test.py]
set -euo pipefail
for paths in 1 2; do
    processes=${*:paths+1:1}
    if [[ $processes =~ ^[0-9]+$ ]]; then
        exec "$(dirname "$0")/launch.sh" test "$processes" "${@:1:paths}" "${@:paths+2}"
    fi
done
echo "usage: $0 [CONFIG] CHECKPOINT PROCESSES [arguments]" >&2
exit 2
