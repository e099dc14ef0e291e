"""Plants hangs and crashes on a GPU, and checks that rankwise names each with its rank and line."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from check_gpu import CORPUS, planted_lines

# A healthy case lasts for longer than a hang takes to be found.
HEALTHY_S = 28


class Case(NamedTuple):
    source: str
    name: str
    # A phrase of the hang or of the failure. A healthy program has neither.
    phrase: str | None = None
    ranks: int = 1


SPINS = "for a kernel that spins"
IDLE = "holds an idle GPU"
# The cases of one list run at the same time, since they do not change what the GPU seems to do.
ROUNDS = [
    [
        Case("faults.cu", "out_of_memory", "out of memory"),
        Case("faults.cu", "illegal_address", "illegal memory access"),
        Case("faults.py", "out_of_memory", "CUDA out of memory"),
        Case("faults.py", "device_assertion", "device-side assert"),
        Case("faults.py", "exception", "shapes cannot be multiplied", ranks=2),
    ],
    [
        Case("faults.cu", "sleep", IDLE),
        Case("faults.py", "sleep", IDLE),
        Case("faults.py", "poll", IDLE),
        Case("faults.py", "lock", IDLE),
        Case("faults.py", "loader", "for a data-loader worker"),
    ],
    [Case("faults.cu", "spinning_kernel", SPINS)],
    [Case("faults.cu", "spinning_grid", SPINS)],
    [Case("faults.py", "spinning_kernel", SPINS)],
    [Case("faults.py", "sleep", "time.sleep", ranks=2)],
    [Case("faults.cu", "long_f32")],
    [Case("faults.cu", "long_f64")],
    [Case("faults.cu", "long_integer")],
    [Case("faults.cu", "paced")],
    [Case("faults.py", "long_kernels")],
    [Case("faults.py", "compilation", ranks=2)],
]


def check(case: Case, rankwise: str, folder: Path) -> bool:
    run = folder / f"{case.source}-{case.name}-{case.ranks}"
    seconds = str(HEALTHY_S if case.phrase is None else 9999)
    command = ["--", str(folder / "faults"), case.name, seconds]
    if case.source.endswith(".py"):
        script = [sys.executable, str(CORPUS / case.source), case.name, seconds]
        command = ["--launcher", "torch", "--ranks", str(case.ranks), "--", *script]
    limits = ["--hang-timeout", "20s", "--time", "80s"]
    start = time.monotonic()
    job = [rankwise, "run", "--json", "--run-dir", str(run), *limits, *command]
    [task] = json.loads(subprocess.run(job, capture_output=True, check=False).stdout)["tasks"]

    found = [it for it in task["findings"] if it["code"] in ("hang", "stalled-gpu")]
    if task["failure"]:
        found.append({**task["failure"], "ranks": [task["failure"]["rank"]]})
    if case.phrase is None:
        is_right = not found and task["state"] == "succeeded"
    else:
        is_right = len(found) == 1 and (
            case.phrase in found[0]["message"]
            and found[0]["location"] in planted_lines(case.source, case.name)
            and found[0]["ranks"] == [case.ranks - 1]
        )
    verdict = f"{'ok' if is_right else 'WRONG'} {run.name} after {time.monotonic() - start:.0f} s"
    print(verdict, task["state"], *(it["message"] for it in found), sep=": ", flush=True)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rankwise")
    parser.add_argument("--only", default="", help="a regular expression for 'SOURCE NAME RANKS'")
    parser.add_argument("--keep", type=Path, help="record the runs in this folder")
    args = parser.parse_args()

    results: list[bool] = []
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
        folder = args.keep or Path(temporary)
        build = ["nvcc", "-O2", "-g", "-arch=native", "-o", str(folder / "faults")]
        subprocess.run([*build, str(CORPUS / "faults.cu")], check=True)
        for cases in ROUNDS:
            chosen = [c for c in cases if re.search(args.only, f"{c.source} {c.name} {c.ranks}")]
            results += pool.map(lambda case: check(case, args.rankwise, folder), chosen)
    sys.exit(not (results and all(results)))


if __name__ == "__main__":
    main()
