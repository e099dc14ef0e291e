#!/usr/bin/env python3
"""What a batch script costs more under `rankwise submit` than under sbatch, as a Markdown table.

    benches/scripts.py [--rankwise PATH] [--rounds N]

Run it on a cluster with two idle nodes, in a directory that they share.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
STEPS = 20
# Each script's title, its commands, and how many things its time is divided by.
SCRIPTS = [
    ("each `srun true` of two ranks", f"for _ in $(seq {STEPS}); do srun true; done", STEPS),
    ("`srun sleep 3`", "srun sleep 3", 1),
    ("a step that computes", "srun awk 'BEGIN { for (i = 0; i < 2e8; i++) sum += i }'", 1),
    ("a step that prints a million lines", "srun seq 500000", 1),
]
# Slurm's own times are whole seconds, so the script times itself.
TEMPLATE = """#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --time=5 --output=output
start=$EPOCHREALTIME
{commands}
echo $start $EPOCHREALTIME >times
"""


def measure(submit: list[str], folder: Path) -> tuple[float, float]:
    """Returns the seconds that the submission has taken, and those of the script's commands."""
    times = folder / "times"
    times.unlink(missing_ok=True)
    start = time.perf_counter()
    said = subprocess.run([*submit, "job.sh"], cwd=folder, check=True, capture_output=True).stdout
    submitting = time.perf_counter() - start
    job = said.split()[-1].decode()
    while subprocess.check_output(["squeue", "--noheader", f"--jobs={job}"]):
        time.sleep(0.5)
    first, last = (float(word) for word in times.read_text().split())
    return submitting, last - first


def print_row(title: str, own: list[float], peer: list[float]) -> None:
    own_ms, peer_ms = (1000 * statistics.median(seconds) for seconds in (own, peer))
    print(f"| {title} | {peer_ms:,.0f} ms | {own_ms:,.0f} ms | {own_ms - peer_ms:+,.0f} ms |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rankwise", type=Path, default=HERE.parent / "target/release/rankwise")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    submitters = ([str(args.rankwise.resolve()), "submit"], ["sbatch"])

    print("| Medians | `sbatch` | `rankwise submit` | Difference |\n|---|--:|--:|--:|")
    submissions: tuple[list[float], list[float]] = ([], [])
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name).resolve()
        for title, commands, count in SCRIPTS:
            (folder / "job.sh").write_text(TEMPLATE.format(commands=commands))
            runs: tuple[list[float], list[float]] = ([], [])
            for _ in range(args.rounds):
                for submit, submitted, ran in zip(submitters, submissions, runs, strict=True):
                    submitting, running = measure(submit, folder)
                    submitted.append(submitting)
                    ran.append(running / count)
            print_row(title, *runs)
    print_row("the submission itself", *submissions)


if __name__ == "__main__":
    main()
