#!/usr/bin/env python3
"""What `rankwise run`, `submit` and `status` cost, as Markdown tables.

    benches/jobs.py [task] [output] [scale] [memory] [staging]

`task` uses a GPU if there is one. Files go to $TMPDIR. The exit code is 1 if a target is missed.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
SMALL_FILES = 20_000
LINES = 500_000
MOST_TASKS = 1_000_000


def numbered(item: str) -> str:
    return "".join(item.replace("N", str(number)) for number in range(MOST_TASKS))


def large_job_files() -> Iterator[tuple[str, str, int]]:
    """Each shape's name, its lines, and the exit status that it must get."""
    yield "a sweep of tiny values", f"sweep.a = [{'1,' * MOST_TASKS}]", 0
    yield "a sweep with a value on each line", "sweep.a = [\n" + numbered("  N.5,\n") + "]", 0
    yield "cases in one list", f"cases = [{'{a=1,b=2},' * MOST_TASKS}]", 0
    yield "cases as tables", numbered("[[cases]]\na = N\n"), 0
    yield "one long string", f"env.A = '{'word ' * 2_000_000}'", 0
    yield (
        "many metrics",
        "".join(f"metrics.m{n}.pattern = '{'a' * 99}(.)'\n" for n in range(4000)),
        0,
    )
    yield "blank lines and comments", "\n#\n" * 3_000_000, 0
    yield "a large template", "templates = 'template'", 0
    yield "too many tasks", f"sweep.a = [{'1,' * 5_000_000}]", 2
    yield "too many keys", "[env]\n" + numbered("AN=1\n"), 2
    yield "too many tables", numbered("[tN]\n"), 2
    yield "too many words", f"setup = '{'a ' * 5_000_000}'", 2


class Bench:
    def __init__(self, rankwise: Path, folder: Path) -> None:
        self.rankwise, self.folder, self.all_met = str(rankwise), folder, True

    def seconds(self, *command: str | Path, status: int = 0) -> float:
        start = time.perf_counter()
        ran = subprocess.run(command, cwd=self.folder, check=False, capture_output=True)
        if ran.returncode != status:
            sys.exit(f"{command} exited with {ran.returncode}: {ran.stderr.decode()}")
        return time.perf_counter() - start

    def cost(self, *arguments: str, status: int = 0) -> tuple[float, float]:
        """Median seconds and peak MB. Under GNU time, since a child of Python starts as large."""
        peak = self.folder / "peak"
        timed = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={peak}", self.rankwise]
        runs = [self.seconds(*timed, *arguments, status=status) for _ in range(7)]
        seconds = statistics.median(runs)
        return seconds, int(peak.read_text()) * 1024 / 1e6

    def verdict(self, is_met: bool, target: str) -> str:
        self.all_met &= is_met
        return target if is_met else f"{target} MISSED"

    def task(self) -> None:
        devices = json.loads(subprocess.check_output([self.rankwise, "bench", "--list", "--json"]))
        gpus = [device["name"] for device in devices["devices"] if device["id"].startswith("cuda")]
        most = 150 if gpus else 50
        (self.folder / "data").write_text("")
        (self.folder / "staged.toml").write_text(
            "command = 'true'\nstage = { inputs = 'data', output = true }"
        )
        bare = statistics.median(self.seconds("true") for _ in range(50))
        print(f"| Beyond the command, {gpus[0] if gpus else 'no GPU'} | Median | Target |")
        print("|---|--:|---|")
        for what, arguments, tasks, times in (
            ("`run -- true`, the whole run", ["--", "true"], 1, 50),
            ("the same, with an input and its output on scratch", ["staged.toml"], 1, 50),
            ("each task of `run --repeats 100 -- true`", ["-r", "100", "--", "true"], 100, 3),
        ):
            runs = [self.seconds(self.rankwise, "run", *arguments) for _ in range(times)]
            each = (statistics.median(runs) / tasks - bare) * 1000
            print(f"| {what} | {each:.1f} ms | {self.verdict(each < most, f'{most} ms')} |")
        run = [self.rankwise, "run"]
        added = 1000 * statistics.median(
            self.seconds(*run, "--", "true") - self.seconds(*run, "--no-profile", "--", "true")
            for _ in range(100)
        )
        verdict = self.verdict(added < 10, "10 ms")
        print(f"| the profiler's part of `run -- true` | {added:.1f} ms | {verdict} |")

    def output(self) -> None:
        """Two ranks that do nothing but print, under the mpirun on the path."""
        printing = ["seq", "--format=step %.0f loss=123.456789", str(LINES)]
        commands = (
            [self.rankwise, "run", "-n", "2", "--", *printing],
            ["mpirun", "-n", "2", *printing],
        )
        rounds = [[self.afresh(*command) for command in commands] for _ in range(5)]
        mine, peer = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"| Two ranks, {LINES:,} lines each | `run` | `mpirun` | Ratio |\n|---|--:|--:|--:|")
        print(f"| into a pipe | {mine:.2f} s | {peer:.2f} s | {mine / peer:.2f} |")

    def finished_run(self, tasks: int) -> str:
        """A run in which all tasks have succeeded: one really, and the others as its copies."""
        run = self.folder / f"run-{tasks}"
        stop = f"{self.rankwise} cancel {run}"
        (self.folder / f"{tasks}.toml").write_text(
            f"""command = "sh -c 'echo loss={{lr}}; test {{index}} = 0 || {stop}' {{seed}}"
            watch = false
            at-once = 1
            sweep = {{ seed = "1-{tasks // 20}", lr = [1, 2, 3, 4, 5], ranks = [1, 2, 4, 8] }}
            metrics.loss.pattern = 'loss=(\\S+)'
            launcher = "none"
            """
        )
        command = [self.rankwise, "run", f"{tasks}.toml", "--run-dir", str(run)]
        subprocess.run(command, cwd=self.folder, check=False, capture_output=True)
        events = (run / "tasks/0.1/events.jsonl").read_text()
        for task in range(1, tasks):
            attempt = run / f"tasks/{task}.1"
            attempt.mkdir(exist_ok=True)
            (attempt / "events.jsonl").write_text(events)
        self.seconds(self.rankwise, "status", "--wait", run)
        return str(run)

    def scale(self) -> None:
        runs = {tasks: self.finished_run(tasks) for tasks in (10_000, 100_000)}
        commands: dict[str, Callable[[int], list[str]]] = {
            "submit --dry-run": lambda tasks: ["submit", "--dry-run", f"{tasks}.toml"],
            "status": lambda tasks: ["status", runs[tasks]],
            "status --all": lambda tasks: ["status", "--all", runs[tasks]],
            "status --sort loss --csv": lambda tasks: [
                *("status", "--sort", "loss", "--csv"),
                runs[tasks],
            ],
            "status --json": lambda tasks: ["status", "--json", runs[tasks]],
        }
        print("| Command | 10,000 tasks | 100,000 tasks | Target |\n|---|--:|--:|---|")
        for name, arguments in commands.items():
            (few_s, few_mb), (many_s, many_mb) = (self.cost(*arguments(tasks)) for tasks in runs)
            is_met = few_s < 1 and few_mb < 100 and many_s < 10 and many_mb < 1000
            print(
                f"| `{name}` | {few_s:.3f} s, {few_mb:.0f} MB | {many_s:.2f} s, {many_mb:.0f} MB "
                f"| {self.verdict(is_met, '1 s and 100 MB; ten times that')} |"
            )

    def memory(self) -> None:
        job, template = self.folder / "large.toml", self.folder / "template"
        template.write_text("{index} " * 2_000_000)
        job.write_text("command = 'true'")
        _, base_mb = self.cost("submit", "--dry-run", job.name)
        print(
            f"| `submit --dry-run` | Size | Time | Memory over {base_mb:.0f} MB | Ratio | Target |"
        )
        print("|---|--:|--:|--:|--:|---|")
        for shape, lines, status in large_job_files():
            job.write_text(f"command = 'true'\n{lines}\n")
            files = [job, template] if lines.startswith("templates") else [job]
            size_mb = sum(file.stat().st_size for file in files) / 1e6
            seconds, peak_mb = self.cost("submit", "--dry-run", job.name, status=status)
            ratio = (peak_mb - base_mb) / size_mb
            print(
                f"| {shape} | {size_mb:.0f} MB | {seconds:.2f} s | {peak_mb - base_mb:.0f} MB "
                f"| {ratio:.1f} | {self.verdict(ratio <= 20, 'at most 20')} |"
            )

    def staging(self) -> None:
        data = self.folder / "small"
        for number in range(SMALL_FILES):
            path = data / f"{number // 200}/{number}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(4096))
        (self.folder / "in.toml").write_text(
            "command = 'true'\nstage = { scratch = 'scratch', inputs = 'small' }"
        )
        (self.folder / "out.toml").write_text(
            "command = 'mv {input}/small {output}'\n"
            "stage = { scratch = 'scratch', inputs = 'small', output = true }"
        )
        there, clean = "cp -r small scratch/small", "rm -r scratch/small"
        back = "cp -r scratch/small saved && sync -f saved"
        print(f"| {SMALL_FILES:,} files of 4 KiB | `run` | Shell | Ratio | Target |")
        print("|---|--:|--:|--:|---|")
        for what, job, script in (
            ("to scratch, then removed", "in.toml", f"{there} && {clean}"),
            ("also copied back and flushed", "out.toml", f"{there} && {back} && {clean}"),
        ):
            ours, theirs = [], []
            for _ in range(7):
                ours.append(self.afresh(self.rankwise, "run", job))
                theirs.append(self.afresh("sh", "-c", script))
            mine, peer = statistics.median(ours), statistics.median(theirs)
            print(
                f"| {what} | {mine:.2f} s | {peer:.2f} s | {mine / peer:.2f} "
                f"| {self.verdict(mine <= peer, 'at most 1')} |"
            )

    def afresh(self, *command: str) -> float:
        for name in ("rankwise-runs", "saved"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        os.sync()
        return self.seconds(*command)


def main() -> int:
    parts = ("task", "output", "scale", "memory", "staging")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--rankwise", type=Path, default=HERE.parent / "target/release/rankwise")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(shutil.copy(arguments.rankwise, folder)), Path(folder))
        for part in arguments.parts:
            getattr(bench, part)()
            print()
    return 0 if bench.all_met else 1


if __name__ == "__main__":
    sys.exit(main())
