#!/usr/bin/env bash
# In the project, with its environment active: sbatch [--gpus-per-node=N] infra/slurm.sh
# Ray listens on the compute nodes' own addresses, and admits only this job's token.
#SBATCH --job-name=cxr-ray
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=12:00:00
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/

scratch=$(mktemp --directory)
trap 'jobs -p | xargs --no-run-if-empty kill; rm -rf "$scratch"' EXIT
# Without this file in its home, the head asks cloud metadata addresses who hosts it.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"

# This script runs on the first node, which becomes the head.
host=$(getent ahostsv4 "$SLURMD_NODENAME" | awk 'NR == 1 {print $1}')
port=$((20000 + SLURM_JOB_ID % 10000))
node=(--block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")
HOME=$scratch ray start --head "${node[@]}" --node-ip-address="$host" --port="$port" \
  --include-dashboard=false --temp-dir="$scratch/ray" &

export RAY_ADDRESS=$host:$port
timeout 120 bash -c 'until ray health-check 2>/dev/null; do sleep 2; done'
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    --exclude="$SLURMD_NODENAME" ray start --address="$RAY_ADDRESS" "${node[@]}" &
fi

# Nodes take up work as they join.
dvc repro
