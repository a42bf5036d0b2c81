#!/bin/bash
# One sweep as a SLURM array. Each task takes a share of the runs, and all fill one folder.
#
#   .venv/bin/domain-mask download mask-acl-arc --scale paper      (on the login node)
#   sbatch experiments/sweep.sbatch domain-mask mask-acl-arc --scale paper
#
# Submit it again after a time limit or a failure: finished runs are skipped, and the others
# resume from their last checkpoint.
#SBATCH --job-name=rolemask
#SBATCH --array=1-5
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=48G
#SBATCH --time=12:00:00
set -euo pipefail

program=$1
shift
share=$((${SLURM_ARRAY_TASK_ID:-1} - ${SLURM_ARRAY_TASK_MIN:-1} + 1))/${SLURM_ARRAY_TASK_COUNT:-1}

# No srun: the sweep starts a rank for each GPU itself.
exec "${VENV:-.venv}/bin/$program" sweep "$@" --shard "$share" \
  --trainer.devices "${SLURM_GPUS_ON_NODE:-1}"
