#!/usr/bin/env python3
"""Runs SHOC's kernels and linpack beside their peers on an NVIDIA GPU, and prints the ratios.

It needs nvcc with CUB and cuSPARSE, and the driver's OpenCL. A missed target exits 1.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compare import HERE, Comparison, Rankwise, Sample, print_ratios

LEN = 1 << 28
# The arguments of `bench`, the peer, the target, and the metrics.
KERNELS = [
    (f"reduction --elements {LEN}", "CUB", 1.0, ["sum-f32", "sum-f64"]),
    (f"scan --elements {LEN}", "CUB", 0.95, ["scan-f32", "scan-f64"]),
    (f"sort --elements {LEN}", "CUB", 0.80, ["pairs-u32"]),
    (f"fft --elements {2 * LEN} --precision f32", "cuFFT", 0.95, ["forward-f32"]),
    (f"fft --elements {LEN} --precision f64", "cuFFT", 0.95, ["forward-f64"]),
    (
        f"spmv --elements {256**3}",
        "cuSPARSE",
        1.0,
        ["csr-cube-f32", "csr-cube-f64", "csr-random-f32", "csr-random-f64"],
    ),
    ("md -s 4", "SHOC on an H100", 1.0, ["forces-f32", "forces-f64"]),
    ("md5 -s 4", "SHOC on an H100", 1.0, ["keys"]),
    ("bfs -s 4", "SHOC on an H100", 1.0, ["edges"]),
]
# SHOC 1.1.5 at -s 4, patched to build with CUDA 13. Its 18.8 GB/s in BFS count 16 bytes an edge.
SHOC = {"forces-f32": 2219, "forces-f64": 1974, "keys": 78.8, "edges": 18.8 / 16}
LINPACK = {"solve-f64": 40_000, "mixed-f16": 100_000}


def fastest(results: list[Any], metric: str, of_cufft: bool = False) -> Any:
    those = (result for result in results if result["metric"] == metric)
    chosen = (result for result in those if (result["method"] == "cuFFT") == of_cufft)
    return max(chosen, key=lambda result: result["median"])


class Kernels:
    def __init__(self, rankwise: Rankwise, scratch: Path, with_linpack: bool) -> None:
        self.rankwise, self.peers, self.with_linpack = rankwise, scratch / "peers", with_linpack
        card, self.opencl = rankwise.first_gpu()
        self.name = str(card["name"])
        flags = ["-O3", "-arch=native", "--extended-lambda", "-lcusparse"]
        subprocess.run(["nvcc", *flags, HERE / "peers.cu", "-o", self.peers], check=True)

    def samples(self) -> Iterator[Sample]:
        peers = SHOC | dict(map(json.loads, subprocess.check_output(self.peers).splitlines()))
        for arguments, peer, target, metrics in KERNELS:
            # Where cuFFT loads, rankwise's own kernel runs only on request.
            on_cuda = "cuda:0 --all-methods" if peer == "cuFFT" else "cuda:0"
            cuda, opencl = (
                self.rankwise.document(f"{arguments} -d {device}")["results"]
                for device in (on_cuda, self.opencl)
            )
            for metric in metrics:
                ours = fastest(cuda, metric)
                what, unit = f"{ours['benchmark']} {metric}, {ours['size']}", ours["unit"]
                theirs = peers.get(metric) or fastest(cuda, metric, of_cufft=True)["median"]
                yield Comparison(what, unit, peer, target), ours["median"], theirs
                portable = Comparison(f"{what}, OpenCL", unit, "rankwise on CUDA", 0.85)
                yield portable, fastest(opencl, metric)["median"], ours["median"]
        if self.with_linpack:
            for metric, ours in self.rankwise.results("linpack -d cuda:0").items():
                comparison = Comparison(f"{metric}, {ours['size']}", "GFLOP/s", "target", 1.0)
                yield comparison, ours["median"], LINPACK[metric]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rankwise", type=Path, default=HERE.parent / "target/release/rankwise")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--linpack", action="store_true", help="it takes a minute a round")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rankwise = Rankwise(options.rankwise.resolve(), Path(scratch))
        kernels = Kernels(rankwise, Path(scratch), options.linpack)
        return 0 if print_ratios(kernels, options.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
