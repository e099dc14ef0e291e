#!/bin/bash
# Slurm's Prolog: checks a node before each job, and keeps the job from starting if it fails.
#
#   Prolog=/etc/slurm/guard/prolog.sh
#   SchedulerParameters=nohold_on_prolog_fail

# Slurm shows a Prolog the GPUs of its job. Any other job on a shared node has nothing to put under load.
if [[ -n $SLURM_JOB_GPUS || $SLURM_JOB_OVERSUBSCRIBE == NO ]]; then
    mode=--quick
else
    mode=--passive
fi

"${0%/*}/check-and-drain.sh" "$mode"

# A Prolog that fails makes Slurm requeue the job. Slurm would also drain the node as "Prolog error",
# but keeps the reason of one that is drained by then.
(($? != 10))
