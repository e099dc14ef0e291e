#!/bin/bash
# Slurm's HealthCheckProgram: checks a node beside its running jobs, and drains it if it fails.
#
#   HealthCheckProgram=/etc/slurm/guard/health-check.sh
#   HealthCheckInterval=300

exec "${0%/*}/check-and-drain.sh" --passive
