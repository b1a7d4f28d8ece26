#!/usr/bin/env bash
# Usage: tools/launch.sh COMMAND PROCESSES [arguments of augfpn COMMAND]
set -euo pipefail
exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
    --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
    --nproc_per_node="$2" "$(dirname "$0")/$1.py" --launcher pytorch "${@:3}"
