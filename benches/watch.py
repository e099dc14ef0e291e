#!/usr/bin/env python3
"""Runs `rankwise watch` beside `nvidia-smi dmon` on one GPU, and prints Markdown tables.

    benches/watch.py [agreement] [bursts] [cpu] [slowdown] [diagnoses] [memory]

It needs an NVIDIA GPU that nothing else uses, and PyTorch.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from compare import resident_peaks

DMON = ["nvidia-smi", "dmon"]

# Programs for `python -c`, which each leave the GPU in one state for some seconds.
PRELUDE = "import time, torch; x = torch.rand(4096, 4096, device='cuda'); end = time.time() + 6\n"
PROGRAMS = {
    "never opens the GPU": "import time; time.sleep(4)",
    "feeds it from a busy Python loop": PRELUDE
    + "while time.time() < end: sum(range(10**6)); x.add_(1)",
    "leaves a kernel spinning": PRELUDE + "torch.cuda._sleep(12 * 10**9); torch.cuda.synchronize()",
    "multiplies at the power cap": PRELUDE
    + "x = x.bfloat16() - 0.5\nwhile time.time() < end: [x @ x for _ in range(99)][-1][0].cpu()",
}


class Bench:
    def __init__(self, binary: Path, scratch: Path) -> None:
        self.watch, self.scratch = [str(binary), "watch", "--no-profile"], scratch

    def start(self, name: str, *arguments: str) -> subprocess.Popen[str]:
        command = [*self.watch, "--json", "--run-dir", str(self.scratch / name), *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def start_watch_and_dmon(self, *flags: str) -> list[subprocess.Popen[str]]:
        return [
            subprocess.Popen([*tool, *flags], stdout=subprocess.PIPE, text=True)
            for tool in ([*self.watch, "--format", "dmon"], DMON)
        ]

    def gpu_samples(self, name: str) -> list[Any]:
        lines = (
            next((self.scratch / name / "entries").glob("*.samples.jsonl")).read_text().splitlines()
        )
        windows = (json.loads(line).get("samples") for line in lines)
        return [window for window in windows if window and "gpu" in window["source"]]

    def agreement(self) -> None:
        import torch

        host = torch.rand(1 << 26).pin_memory()
        device, other = host.cuda(), torch.cuda.Stream()
        matrix = torch.rand(8192, 8192, device="cuda")

        def work() -> None:
            with torch.cuda.stream(other):
                for _ in range(4):
                    device.copy_(host, non_blocking=True)
            torch.mm(matrix, matrix)

        repeat(work, 3)
        runs = self.start_watch_and_dmon("-s", "puctm", "-d", "1", "-c", "8")
        while any(run.poll() is None for run in runs):
            repeat(work, 0.2)
        ours, theirs = (run.communicate()[0].splitlines() for run in runs)
        print(f"Headings identical: {ours[:2] == theirs[:2]}; medians of 8 rows\n")
        print("| | " + " | ".join(ours[0].split()[2:]) + " |")
        print("|---|" + "--:|" * len(ours[0].split()[2:]))
        for name, lines in (("rankwise", ours), ("dmon", theirs)):
            columns = zip(*(line.split()[1:] for line in lines[2:]), strict=True)
            medians = (statistics.median_low(column) for column in map(numbers, columns))
            print(f"| {name} | " + " | ".join(map(str, medians)) + " |")

    def bursts(self) -> None:
        import torch

        matrix = torch.rand(4096, 4096, device="cuda")
        repeat(lambda: torch.mm(matrix, matrix), 1)
        print("| A burst of work | Timed by the program | rankwise | dmon |\n|---|--:|--:|--:|")
        for burst, period in ((0.03, 0.7), (0.25, 1.0), (1.5, 2.0)):
            runs = self.start_watch_and_dmon("-s", "u", "-c", "15")
            start, working = time.perf_counter(), 0.0
            while any(run.poll() is None for run in runs):
                burst_start = time.perf_counter()
                repeat(lambda: torch.mm(matrix, matrix), burst)
                working += time.perf_counter() - burst_start
                time.sleep(period - (time.perf_counter() - start) % period)
            cells = [100 * working / (time.perf_counter() - start)]
            for run in runs:
                # The first row is about the time before the bursts.
                rows = run.communicate()[0].splitlines()[3:]
                cells.append(statistics.mean(int(row.split()[1]) for row in rows))
            print(f"| {burst} s every {period} s |", *(f"{cell:.1f}% |" for cell in cells))

    def cpu(self) -> None:
        flags = ["-o", "TD", "-s", "puct", "-c", "10"]
        print("| 10 samples | CPU time | Wall time |\n|---|--:|--:|")
        for name, command in (
            ("`nvidia-smi dmon -o TD -s puct`", [*DMON, *flags]),
            ("`watch --format dmon -o TD -s puct`", [*self.watch, "--format", "dmon", *flags]),
            ("`watch`", [*self.watch, "--run-dir", str(self.scratch / "cpu"), "-c", "10"]),
        ):
            start = time.perf_counter()
            run = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            usage = os.wait4(run.pid, 0)[2]
            seconds = usage.ru_utime + usage.ru_stime
            print(f"| {name} | {seconds:.3f} s | {time.perf_counter() - start:.2f} s |")
        times = [datetime.fromisoformat(s["until"]).timestamp() for s in self.gpu_samples("cpu")]
        late = max(abs(taken - times[0] - second) for second, taken in enumerate(times))
        print(f"\nNo sample was further than {late * 1e3:.1f} ms from its second.")

    def slowdown(self) -> None:
        import torch

        matrix = torch.rand(4096, 4096, device="cuda", dtype=torch.bfloat16) - 0.5
        product = torch.empty_like(matrix)

        def rate(seconds: float) -> float:
            return repeat(
                lambda: [torch.mm(matrix, matrix, out=product) for _ in range(50)], seconds
            )

        rate(8)
        # Each watched stretch lies between two plain ones, so that warming up cancels out.
        plain, losses = [rate(4)], []
        for turn in range(6):
            with self.start(f"gemm{turn}", "--", "sleep", "4") as run:
                watched = rate(4)
                run.communicate()
            plain.append(rate(4))
            losses.append(100 * (1 - watched / statistics.mean(plain[-2:])))
        print(
            f"A bf16 GEMM loop slowed by {statistics.median(losses):.2f}% "
            f"(six turns: {min(losses):.2f}% to {max(losses):.2f}%)."
        )

    def diagnoses(self) -> None:
        print("| A program that | Findings |\n|---|---|")
        for number, (name, program) in enumerate(PROGRAMS.items()):
            # The driver's averages remember the program before for a second.
            time.sleep(1.5)
            run = self.start(f"case{number}", "--", sys.executable, "-c", program)
            codes = [f"`{found['code']}`" for found in json.loads(run.communicate()[0])["findings"]]
            print(f"| {name} | {', '.join(codes) or 'none'} |")

    def memory(self) -> None:
        start, sizes = time.perf_counter(), list[float]()
        with self.start("memory", "-d", "0.001", "-c", "100000") as run:
            while run.poll() is None:
                time.sleep(1)
                # The program's code is resident in both processes, but only once in memory.
                helper = [size for pid, size in resident_peaks(str(run.pid)) if int(pid) != run.pid]
                status = Path(f"/proc/{run.pid}/status").read_text()
                for own in re.findall(r"RssAnon:\s*(\d+)", status) if helper else []:
                    sizes.append((helper[0] + int(own) * 1024) / 1e6)
            samples = json.loads(run.communicate()[0])["gpus"][0]["samples"]
        seconds, early = time.perf_counter() - start, sizes[len(sizes) // 10]
        print(
            f"Over {samples:,} samples in {seconds:.0f} s, both processes together had "
            f"{early:.1f} MB after a tenth and at most {max(sizes):.1f} MB."
        )


def numbers(column: tuple[str, ...]) -> list[float]:
    return [int(cell) if cell.isdigit() else float("nan") for cell in column]


def repeat(work: Callable[[], object], seconds: float) -> float:
    """How often `work` is done in a second on the GPU."""
    import torch

    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        work()
        torch.cuda.synchronize()
        count += 1
    return count / (time.perf_counter() - start)


def main() -> None:
    # Those that need the GPU untouched come before this process opens it.
    parts = ["diagnoses", "cpu", "memory", "agreement", "bursts", "slowdown"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    default = Path(__file__).resolve().parent.parent / "target/release/rankwise"
    parser.add_argument("--rankwise", type=Path, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.rankwise.resolve(), Path(scratch))
        for part in (part for part in parts if part in (options.parts or parts)):
            getattr(bench, part)()
            print(flush=True)


if __name__ == "__main__":
    main()
