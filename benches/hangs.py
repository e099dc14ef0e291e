#!/usr/bin/env python3
"""Measures how soon a hang is found, how soon `stacks` answers, and what waiting for it costs.

    benches/hangs.py [--nodes N]

It needs mpicc and strace. With `--nodes`, the deadlocks are Slurm jobs, and $TMPDIR must be shared
with the nodes. The exit code is 1 if a target is missed.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEADLOCKS = 5
REQUESTS_PER_DEADLOCK = 4
TRACED_RANKS = 8
TRACED_S = 30


@contextmanager
def job(rankwise: Path, run: Path, verb: str, *arguments: str) -> Iterator[None]:
    command = [str(rankwise), verb, "--run-dir", str(run), *arguments]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=run.parent, stdout=quiet, stderr=quiet):
        try:
            yield
        finally:
            subprocess.run([rankwise, "cancel", run], check=True, capture_output=True)


def time_deadlock(rankwise: Path, run: Path, nodes: int | None) -> tuple[float, list[float]]:
    """Returns the seconds from the program's start to the finding, and those of each `stacks`."""
    launch = ["submit", "--nodes", str(nodes)] if nodes else ["run"]
    started, log = run.with_suffix(".started"), run / "tasks" / "0.1" / "log"
    program = ["sh", "-c", 'touch "$0"; exec ./faults deadlock 0', str(started)]
    with job(rankwise, run, *launch, "--ranks", str(nodes or 2), "--time", "2m", "--", *program):
        while not (log.exists() and "error[hang] rank 1" in log.read_text()):
            time.sleep(0.05)
        found_after = time.time() - started.stat().st_mtime
        answers = []
        for _ in range(REQUESTS_PER_DEADLOCK):
            # A node looks for requests once a second, so the moment of asking matters.
            time.sleep(random.random())
            start = time.monotonic()
            subprocess.run([rankwise, "stacks", run], check=True, capture_output=True)
            answers.append(time.monotonic() - start)
    return found_after, answers


def request_calls_per_second(rankwise: Path, run: Path) -> float:
    """Counts the calls that the supervisors of one node make on the files for stacks and hangs."""
    ranks = ["--launcher", "torch", "--ranks", str(TRACED_RANKS), "--no-bind"]
    program = ["sh", "-c", "echo $PPID >supervisor$RANK; exec sha256sum /dev/zero"]
    trace = run.with_suffix(".trace")
    with job(rankwise, run, "run", *ranks, "--", *program):
        time.sleep(5)
        supervisors = ",".join(path.read_text().strip() for path in run.parent.glob("supervisor*"))
        strace = ["strace", "-qq", "-f", "-y", "-e", "%file,%desc", "-o", str(trace)]
        subprocess.run(["timeout", str(TRACED_S), *strace, "-p", supervisors], check=False)
    names = (f"{run}/tasks/0.1/stacks", f"{run}/tasks/0.1/hangs")
    calls = sum(any(name in call for name in names) for call in trace.read_text().splitlines())
    if calls == 0:
        sys.exit("strace has not seen the supervisors")
    return calls / TRACED_S


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int)
    parser.add_argument("--rankwise", type=Path, default=ROOT / "target/release/rankwise")
    arguments = parser.parse_args()
    rankwise = arguments.rankwise.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        source = ROOT / "tests" / "corpus" / "faults.c"
        subprocess.run(["mpicc", "-O2", "-g", source, "-o", folder / "faults"], check=True)
        deadlocks = [
            time_deadlock(rankwise, folder / f"deadlock{n}", arguments.nodes)
            for n in range(DEADLOCKS)
        ]
        calls = request_calls_per_second(rankwise, folder / "healthy")
    rows = (
        ("seconds from the start to the finding", [found for found, _ in deadlocks], 30),
        ("seconds for `stacks`", [it for _, answers in deadlocks for it in answers], 5),
        (f"file-system calls a second, for {TRACED_RANKS} ranks", [calls], 1),
    )
    print("| | Median | Largest | Target |\n|---|--:|--:|---|")
    for what, values, target in rows:
        missed = " MISSED" if max(values) > target else ""
        print(
            f"| {what} | {statistics.median(values):.2f} | {max(values):.2f} | {target}{missed} |"
        )
    return int(any(max(values) > target for _, values, target in rows))


if __name__ == "__main__":
    sys.exit(main())
