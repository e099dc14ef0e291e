"""Distributed training with one planted hang or crash: faults.py CASE SECONDS.

The fault is in rank 1, or in the only rank. The line that rankwise must name for a case ends with a
comment that names the case. SECONDS is the length of the cases that end by themselves.
"""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset

CASE, SECONDS = sys.argv[1], float(sys.argv[2])
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
IS_FAULTY = min(1, SIZE - 1) == RANK
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FAULTY_STEP = 3


class Samples(Dataset[torch.Tensor]):
    def __len__(self) -> int:
        return 2 * FAULTY_STEP

    def __getitem__(self, index: int) -> torch.Tensor:
        if IS_FAULTY and index == FAULTY_STEP:
            if CASE == "loader":
                threading.Event().wait()  # loader
            if CASE == "loader_raises":
                raise KeyError(f"sample {index} has no label")  # loader_raises
        return torch.full((16,), float(index))


def write_checkpoint() -> None:
    end = time.monotonic() + SECONDS
    with open("checkpoint", "wb", buffering=0) as file:
        while time.monotonic() < end:
            file.write(bytes(1 << 18))
            time.sleep(0.2)


def plant_hang() -> None:
    if CASE == "sleep":
        time.sleep(SECONDS)  # sleep
    while CASE == "poll":
        time.sleep(0.05)  # poll
    if CASE == "mismatch":
        dist.barrier()  # mismatch
    if CASE == "lock":
        lock = threading.Lock()
        lock.acquire()
        lock.acquire()  # lock
    if CASE == "file_system":
        # Nobody writes to this FIFO, so opening it blocks as it would on a dead file server.
        fifo = os.path.join(tempfile.mkdtemp(dir="."), "fifo")
        os.mkfifo(fifo)
        torch.load(fifo)  # file_system
    if CASE == "spinning_kernel":
        spin = 'extern "C" __global__ void spin(float *flag) { while (!*(volatile float *)flag); }'
        torch.cuda._compile_kernel(spin, "spin")(args=[torch.zeros(1, device=DEVICE)])
        torch.cuda.synchronize()  # spinning_kernel
    if CASE == "long_kernels":
        matrix = torch.ones(1 << 15, 1 << 15, device=DEVICE)
        for _ in range(int(SECONDS / 1.3)):
            torch.mm(matrix, matrix)
        torch.cuda.synchronize()
    if CASE == "compilation":
        subprocess.run(["timeout", str(SECONDS), "sha256sum", "/dev/zero"], check=False)
    if CASE == "checkpoint":
        write_checkpoint()


def plant_crash(model: nn.Module) -> None:
    if CASE == "exception":
        model(torch.zeros(3, 5, device=DEVICE))  # exception
    if CASE == "out_of_memory":
        torch.empty(1 << 48, device=DEVICE)  # out_of_memory
    if CASE == "device_assertion":
        torch.zeros(4, device=DEVICE)[torch.tensor([9], device=DEVICE)].cpu()  # device_assertion
    if CASE == "segfault":
        ctypes.string_at(0)  # segfault
    if CASE == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if CASE == "missing_module":
        __import__("no_such_module")  # missing_module


def main() -> None:
    torch.set_num_threads(1)
    # NCCL refuses ranks that share a GPU, unless it takes them to be on different hosts.
    os.environ["NCCL_HOSTID"] = f"host{RANK}"
    timeout = timedelta(seconds=int(os.environ.get("COLLECTIVE_TIMEOUT", "600")))
    dist.init_process_group("nccl" if DEVICE == "cuda" else "gloo", timeout=timeout)
    model = nn.parallel.DistributedDataParallel(nn.Linear(16, 16).to(DEVICE))
    if RANK == 0:
        # An error that a healthy rank has handled must not be taken for the cause.
        try:
            int("optional")
        except ValueError:
            traceback.print_exc()
    for step, batch in enumerate(DataLoader(Samples(), num_workers=1)):
        if IS_FAULTY and step == FAULTY_STEP:
            plant_hang()
            plant_crash(model)
        if IS_FAULTY and CASE == "straggler":
            time.sleep(SECONDS / len(Samples()))
        total = batch.to(DEVICE).sum()
        dist.all_reduce(total)  # others
        total.item()  # others_on_gpu
        model(batch.to(DEVICE)).sum().backward()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
