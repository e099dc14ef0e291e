"""Runs the corpus on a GPU, and checks that rankwise names each planted cause and its line."""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

CORPUS = Path(__file__).parent
# Python takes about this long to import PyTorch or JAX, and to open the GPU.
PYTHON_STARTUP_S = 5


class Case(NamedTuple):
    source: str
    name: str
    # A healthy program has no finding.
    code: str | None = None
    phrase: str = ""


CASES = [
    Case("train.py", "healthy"),
    Case("train.py", "healthy_graph"),
    Case("train.py", "healthy_f64"),
    Case("train.py", "loader_computes", "input-bound", "workers compute"),
    Case("train.py", "loader_waits", "input-bound", "workers wait for storage"),
    Case("train.py", "tiny_kernels", "launch-bound"),
    Case("train.py", "item", "sync-bound"),
    Case("train.py", "pageable_copy", "copy-bound"),
    Case("train.py", "f32", "no-tensor-cores"),
    Case("train.py", "checkpoints", "io-bound"),
    Case("train.py", "allocation", "allocation-bound"),
    Case("train.py", "one_block", "small-kernels"),
    Case("train.py", "lock", "starved-gpu", "asleep or waiting"),
    Case("train_jax.py", "healthy"),
    Case("train_jax.py", "healthy_read_back"),
    Case("train_jax.py", "healthy_blocking"),
    Case("train_jax.py", "tiny_kernels", "launch-bound"),
    Case("train_jax.py", "read_back", "sync-bound"),
    Case("train_jax.py", "pageable_copy", "copy-bound"),
    Case("solver.cu", "healthy"),
    Case("solver.cu", "tiny_kernels", "launch-bound"),
    Case("solver.cu", "read_back", "sync-bound"),
    Case("solver.cu", "pageable_copy", "copy-bound"),
    Case("solver.cu", "checkpoints", "io-bound"),
    Case("solver.cu", "allocation", "allocation-bound"),
    Case("solver.cu", "one_block", "small-kernels"),
    Case("solver.cu", "lock", "starved-gpu", "asleep or waiting"),
]


def planted_lines(source: str, name: str) -> set[str]:
    lines = enumerate((CORPUS / source).read_text().splitlines(), 1)
    marked = re.compile(rf"  (#|//) (\w+ )*{name}\b")
    return {f"{source}:{number}" for number, line in lines if marked.search(line)}


def is_right(case: Case, findings: list[dict[str, str]]) -> bool:
    if case.code is None or len(findings) != 1:
        return case.code is None and not findings
    [finding] = findings
    has_cause = finding["code"] == case.code and case.phrase in finding["message"]
    return has_cause and finding["location"] in planted_lines(case.source, case.name)


def capture(run: Path, fixture: Path) -> None:
    """Keeps the entries that the rules read, under a neutral name for the host and the card."""
    entries = [line for path in run.glob("entries/*.jsonl") for line in path.open()]
    text = "".join(line for line in entries if line.startswith(('{"profile"', '{"gpu"')))
    text = re.sub(r'"host":"[^"]*"', '"host":"n1"', text)
    fixture.write_text(re.sub(r'"GPU-[-0-9a-f]+"', '"GPU-0"', text))


def findings_of(rankwise: str, run: Path, command: list[str]) -> list[dict[str, str]]:
    watch = [rankwise, "watch", "--json", "--run-dir", str(run), "--", *command]
    summary = subprocess.run(watch, stdout=subprocess.PIPE, check=True).stdout
    return list(json.loads(summary)["findings"])


def findings_in_script(rankwise: str, run: Path, command: list[str]) -> list[dict[str, str]]:
    script = run.with_suffix(".sh")
    script.write_text(f"#!/bin/bash\n#SBATCH --gpus=1\nnvidia-smi\n{shlex.join(command)}\ndate\n")
    job = [rankwise, "run", "--json", "--run-dir", str(run), str(script)]
    [task] = json.loads(subprocess.run(job, stdout=subprocess.PIPE, check=True).stdout)["tasks"]
    return list(task["findings"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rankwise")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--only", default="", help="a regular expression for 'SOURCE NAME'")
    parser.add_argument("--capture", type=Path, help="write the fixtures into this folder")
    parser.add_argument("--in-script", action="store_true", help="start each from a batch script")
    args = parser.parse_args()

    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        solver = Path(folder, "solver")
        build = ["nvcc", "-O2", "-g", "-arch=native", "-o", str(solver), str(CORPUS / "solver.cu")]
        subprocess.run(build, check=True)
        for case in CASES:
            if not re.search(args.only, f"{case.source} {case.name}"):
                continue
            command = [str(solver), case.name, str(args.seconds)]
            if case.source.endswith(".py"):
                seconds = str(args.seconds - PYTHON_STARTUP_S)
                command = [sys.executable, str(CORPUS / case.source), case.name, seconds]
            run = Path(folder, f"{Path(case.source).stem}-{case.name}")
            find = findings_in_script if args.in_script else findings_of
            findings = [it for it in find(args.rankwise, run, command) if it["severity"] != "info"]
            failures += not is_right(case, findings)
            print("ok" if is_right(case, findings) else f"WRONG {findings}", run.name, flush=True)
            if args.capture:
                capture(run, args.capture / f"{run.name}.jsonl")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
