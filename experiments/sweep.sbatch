#!/bin/bash
# One sweep as a SLURM array. Each task takes a share of the seeds, and all fill one folder.
#
#   .venv/bin/domain-mask download mask-acl-arc --scale paper      (on the login node)
#   sbatch experiments/sweep.sbatch domain-mask mask-acl-arc --scale paper
#
# Submit it again after a time limit or a failure: finished runs are skipped, and the others
# resume from their last checkpoint. To send some tasks alone, name them: sbatch --array=2,4 ...
#
# There are five shares, and task N always takes share N. For another number, set both:
#
#   SHARDS=8 sbatch --array=1-8 experiments/sweep.sbatch ...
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
share=1/1
if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
  # The size of the array says nothing when it is a part that was sent again.
  count=${SLURM_ARRAY_TASK_COUNT:-1}
  shards=${SHARDS:-$((count > 5 ? count : 5))}
  last=${SLURM_ARRAY_TASK_MAX:-$SLURM_ARRAY_TASK_ID}
  if [ "$last" -gt "$shards" ]; then
    echo "The array goes up to task $last, but there are $shards shares. Set SHARDS." >&2
    exit 2
  fi
  # In an array that counts from 0, that task takes the last share.
  share=$((SLURM_ARRAY_TASK_ID ? SLURM_ARRAY_TASK_ID : shards))/$shards
fi
echo "This task takes share $share." >&2

# A run takes all of the node's GPUs, unless the arguments say how to share them.
devices=(--trainer.devices "${SLURM_GPUS_ON_NODE:-1}")
for argument in "$@"; do
  case $argument in --jobs | --jobs=* | --trainer.devices | --trainer.devices=*) devices=() ;; esac
done

# No srun: the sweep starts its ranks itself.
exec "${VENV:-.venv}/bin/$program" sweep "$@" --shard "$share" ${devices[@]+"${devices[@]}"}
