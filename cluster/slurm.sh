#!/bin/bash
# One search on a Ray cluster made of a Slurm job's nodes. With adtune's environment active:
#     sbatch cluster/slurm.sh --task mci_nc --trials 500
# The arguments go to `adtune search`. After the time limit, submit the same command to continue.
#SBATCH --job-name=adtune
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=48G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
set -euo pipefail

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
# Nodes read the token from the shared home folder, so it is on no command line.
export RAY_AUTH_TOKEN_PATH=${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token}
if [[ ! -s $RAY_AUTH_TOKEN_PATH ]]; then
    mkdir -p "$(dirname "$RAY_AUTH_TOKEN_PATH")"
    (umask 077 && python -c 'import secrets; print(secrets.token_hex(32))' >"$RAY_AUTH_TOKEN_PATH")
fi

head_ip=$(python -c 'import socket, sys; print(socket.gethostbyname(sys.argv[1]))' "$SLURMD_NODENAME")
# Ports follow from the job, since another job may share the node.
port=$((20000 + 2 * (SLURM_JOB_ID % 5000)))
export RAY_ADDRESS=$head_ip:$port
# The object store can spill scans here, so only the user may read it.
export RAY_TMPDIR=/tmp/adtune-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}

# Runs on every node. Ray gets a home of its own with an empty launcher file, and is told that there
# is no TPU: otherwise it asks cloud metadata addresses.
run_node() {
    mkdir -m 700 "$RAY_TMPDIR" || exit
    trap 'rm -rf "$RAY_TMPDIR"' EXIT
    echo '{}' >"$RAY_TMPDIR/ray_bootstrap_config.yaml"
    export ADTUNE_USER_HOME=$HOME PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}
    HOME=$RAY_TMPDIR ray start --block --resources='{"TPU": 0}' \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 \
        --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" "$@" &
    trap 'kill $!; wait' TERM
    wait $!
}
export -f run_node

steps=()
start_nodes() {
    local count=$1 placement=$2
    shift 2
    srun --nodes="$count" --ntasks="$count" --cpus-per-task="$SLURM_CPUS_PER_TASK" "$placement" \
        bash -c 'run_node "$@"' ray "$@" &
    steps+=($!)
}
# Only this job's steps are ended, never the user's other Ray processes.
trap 'kill "${steps[@]}" 2>/dev/null || true; wait' EXIT

start_nodes 1 --nodelist="$SLURMD_NODENAME" --head --node-ip-address="$head_ip" --port="$port" \
    --dashboard-host=127.0.0.1 --dashboard-port=$((port + 1))
# The dashboard's port opens last.
until { (: </dev/tcp/127.0.0.1/$((port + 1))) && ray health-check --address="$RAY_ADDRESS"; } &>/dev/null; do
    if ((SECONDS > 300)) || ! kill -0 "${steps[0]}" 2>/dev/null; then
        echo "Ray's head did not start at $RAY_ADDRESS." >&2
        exit 1
    fi
    sleep 2
done
if ((SLURM_JOB_NUM_NODES > 1)); then
    start_nodes $((SLURM_JOB_NUM_NODES - 1)) --exclude="$SLURMD_NODENAME" --address="$RAY_ADDRESS"
fi

# Slurm warns this script two minutes before the limit. The search is told, and stops in good order.
adtune search --address "$RAY_ADDRESS" "$@" &
search=$!
trap 'kill -TERM "$search"; wait "$search"' TERM
wait "$search"
