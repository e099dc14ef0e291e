#!/usr/bin/env python3
"""Runs `rankwise bench storage` and fio in turn on one directory, and prints the ratios.

fio gets the same block sizes, depths and file size, with libaio and O_DIRECT, on a file that it has
written before. Each side's figure is a median: of rankwise's passes, and of as many runs of fio.
It needs fio, and a file system with O_DIRECT. A missed target exits 1.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compare import HERE, Comparison, Rankwise, Sample, print_ratios

TARGET = 0.95
PASSES = 5
PASS_TIME = "500ms"
FILES_PER_PASS = 4000
# Each metric with fio's name for its pattern.
PATTERNS = {
    "sequential-write": "write",
    "sequential-read": "read",
    "random-write": "randwrite",
    "random-read": "randread",
}


def fio(folder: str, options: str) -> Any:
    """Runs one job, and returns the statistics of the direction in which it has worked."""
    command = ["fio", "--name=test", "--output-format=json", *options.split()]
    # rankwise's buffers are in huge pages, and this puts fio's there too, from glibc 2.35 on.
    env = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    job = json.loads(subprocess.check_output(command, cwd=folder, env=env))["jobs"][0]
    return max(job["read"], job["write"], key=lambda direction: direction["total_ios"])


class Storage:
    def __init__(self, rankwise: Rankwise, directory: Path, mebibytes: int) -> None:
        self.rankwise, self.directory, self.size = rankwise, directory, f"{mebibytes}M"
        self.rankwise.command += ["--path", str(directory)]
        version = subprocess.check_output(["fio", "--version"], text=True).strip()
        self.name = f"{directory}, a file of {mebibytes} MiB, {version}"

    def samples(self) -> Iterator[Sample]:
        results = self.rankwise.results(f"storage -n {PASSES} --file-size {self.size}")
        if "native AIO, O_DIRECT" not in (method := results["sequential-read"]["method"]):
            sys.exit(f"the comparison needs AIO and O_DIRECT, but rankwise had to use: {method}")
        with tempfile.TemporaryDirectory(prefix="fio-", dir=self.directory) as folder:
            file = f"--filename=data --size={self.size} --ioengine=libaio --direct=1"
            fio(folder, f"{file} --rw=write --bs=1M --iodepth=16 --end_fsync=1")
            for metric, pattern in PATTERNS.items():
                ours = results[metric]
                block, depth = ours["size"].replace("iB", "").split(" x ")
                job = f"{file} --rw={pattern} --bs={block} --iodepth={depth} --runtime={PASS_TIME}"
                runs = [fio(folder, f"{job} --randrepeat=0") for _ in range(PASSES)]
                rates = [it["bw_bytes"] / 1e6 if block == "1M" else it["iops"] for it in runs]
                unit, scale = ("MB/s", 1000) if block == "1M" else ("IOPS", 1)
                comparison = Comparison(f"{metric}, {ours['size']}", unit, "fio", TARGET)
                yield comparison, ours["median"] * scale, statistics.median(rates)
            creation = Comparison("file-creation", "files/s", "fio", TARGET)
            theirs = statistics.median(self.creation(folder, run) for run in range(PASSES))
            yield creation, results["file-creation"]["median"], theirs

    def creation(self, folder: str, run: int) -> float:
        files = f"--nrfiles={FILES_PER_PASS} --filename_format={run}.$filenum --filesize=4k"
        job = "--ioengine=filecreate --create_on_open=1 --fallocate=none --openfiles=1"
        return float(fio(folder, f"{files} {job}")["iops"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rankwise", type=Path, default=HERE.parent / "target/release/rankwise")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--mebibytes", type=int, default=2048, help="the size of the file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rankwise = Rankwise(options.rankwise.resolve(), Path(scratch))
        storage = Storage(rankwise, options.directory.resolve(), options.mebibytes)
        return 0 if print_ratios(storage, options.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
