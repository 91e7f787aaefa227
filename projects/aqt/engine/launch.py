"""Starting one process or several, on GPUs or the CPU."""

import os
import socket
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing

from aqt.runtime.errors import InputError
from aqt.runtime.signals import noting_stop_signals

# Processes wait for each other while the first one scores a large validation set.
_TIMEOUT = timedelta(minutes=30)
# Once a process has died, the others may be waiting for it, deaf to SIGTERM.
_GRACE_SECONDS = 5


def launch(
    function: Callable[[], Any],
    *,
    device: torch.device,
    processes_per_machine: int = 1,
    machines: int = 1,
    machine_rank: int = 0,
    url: str = "auto",
) -> None:
    """Call `function` in every process of a job. Under torchrun, torchrun's processes are the job."""
    if "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ:
        local_rank, rank, world_size = (int(os.environ[name]) for name in ("LOCAL_RANK", "RANK", "WORLD_SIZE"))
        _join(local_rank, function, device, rank - local_rank, world_size, "env://", torch.get_num_threads())
        return
    if processes_per_machine * machines == 1:
        function()
        return
    if device.type == "cuda" and processes_per_machine > torch.cuda.device_count():
        raise InputError(f"--num-gpus is {processes_per_machine}, but PyTorch sees {torch.cuda.device_count()}.")
    if url == "auto":
        if machines > 1:
            raise InputError("With several machines, give --dist-url tcp://HOST:PORT of the first machine.")
        with socket.create_server(("127.0.0.1", 0)) as unused:
            url = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
    threads = max(1, torch.get_num_threads() // processes_per_machine)
    job = (
        function,
        device,
        machine_rank * processes_per_machine,
        machines * processes_per_machine,
        url,
        threads,
    )
    context = torch.multiprocessing.spawn(_join, args=job, nprocs=processes_per_machine, join=False)

    def pass_on() -> None:
        for process in context.processes:
            process.terminate()

    with noting_stop_signals(pass_on):
        while not context.join(grace_period=_GRACE_SECONDS):
            pass


def _join(
    local_rank: int,
    function: Callable[[], Any],
    device: torch.device,
    first_rank: int,
    world_size: int,
    url: str,
    threads: int,
) -> None:
    torch.set_num_threads(threads)
    if device.type == "cuda":
        torch.cuda.set_device(local_rank)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, url, _TIMEOUT, world_size=world_size, rank=first_rank + local_rank)
    function()
    dist.destroy_process_group()
