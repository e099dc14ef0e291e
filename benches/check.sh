#!/usr/bin/env bash
# Runs `rankwise check` in each mode several times on a healthy, idle node, and prints each verdict
# and wall time. The exit code is 1 if a run does not pass or misses its target.
#
#   benches/check.sh [RANKWISE [RUNS [MODE...]]]      a mode is passive, quick or full
set -euo pipefail

rankwise=${1:-$(dirname "$0")/../target/release/rankwise}
runs=${2:-10}
modes=("${@:3}")
((${#modes[@]})) || modes=(passive quick full)
declare -A flags=([passive]=--passive [quick]=--quick [full]=--no-record)
declare -A target_ms=([passive]=1000 [quick]=5000 [full]=80000)
misses=0

for mode in "${modes[@]}"; do
    for ((run = 1; run <= runs; run++)); do
        start=$(date +%s%3N)
        output=$("$rankwise" check "${flags[$mode]}") || true
        ms=$(($(date +%s%3N) - start))
        verdict=$(grep -E '^(rankwise|Nodes): ' <<<"$output" || true)
        printf '%-7s %2d %6d ms  %s\n' "$mode" "$run" "$ms" "$verdict"
        if [[ ! $verdict =~ ^[a-zA-Z]+:\ [^\ ]+\ pass ]] || ((ms >= target_ms[$mode])); then
            printf 'MISSED: it should pass within %d ms\n%s\n' "${target_ms[$mode]}" "$output"
            misses=$((misses + 1))
        fi
    done
done
((misses == 0))
