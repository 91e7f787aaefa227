"""Starts one process or several, on GPUs or the CPU."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.queues import SimpleQueue
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing
from torch.multiprocessing import ProcessContext, ProcessExitedException, ProcessRaisedException

from aqt.runtime.errors import InputError
from aqt.runtime.file_errors import file_errors_as_input_errors, silence_file_errors_in_threads
from aqt.runtime.signals import Interrupted, noting_stop_signals

# Processes wait for each other while the first one scores a large validation set.
_TIMEOUT = timedelta(minutes=30)
# Once a process has died, the others may be waiting for it, deaf to SIGTERM.
_GRACE_SECONDS = 5


@dataclass(frozen=True)
class _Job:
    """What each of a machine's processes needs to join the others."""

    function: Callable[[], Any]
    device: torch.device
    first_rank: int  # of this machine
    world_size: int
    url: str
    threads: int  # for each process

    def run(self, local_rank: int) -> Any:
        torch.set_num_threads(self.threads)
        backend = "gloo"
        if self.device.type == "cuda":
            torch.cuda.set_device(local_rank)
            backend = "nccl"
        rank = self.first_rank + local_rank
        dist.init_process_group(backend, self.url, _TIMEOUT, world_size=self.world_size, rank=rank)
        result = self.function()
        dist.destroy_process_group()
        return result


def launch[Result](
    function: Callable[[], Result],
    *,
    device: torch.device,
    processes_per_machine: int = 1,
    machines: int = 1,
    machine_rank: int = 0,
    url: str = "auto",
) -> Result:
    """Call `function` in every process of a job, and return its result in this machine's first process.

    A job of one process runs in the caller's. Under torchrun, torchrun's processes are the job. Otherwise the
    processes are started here, so `function` and its result must be picklable. An `InputError` or a
    `KeyboardInterrupt` in any of them is raised here, and a process that is killed gives an `InputError`.
    """
    if "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ:
        local_rank = int(os.environ["LOCAL_RANK"])
        first_rank, world_size = int(os.environ["RANK"]) - local_rank, int(os.environ["WORLD_SIZE"])
        return _Job(function, device, first_rank, world_size, "env://", torch.get_num_threads()).run(local_rank)
    world_size = machines * processes_per_machine
    if world_size == 1:
        return function()
    if device.type == "cuda" and processes_per_machine > torch.cuda.device_count():
        raise InputError(f"--num-gpus is {processes_per_machine}, but PyTorch sees {torch.cuda.device_count()}.")
    if url == "auto":
        if machines > 1:
            raise InputError("With several machines, give --dist-url tcp://HOST:PORT of the first machine.")
        with socket.create_server(("127.0.0.1", 0)) as unused:
            url = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
    threads = max(1, torch.get_num_threads() // processes_per_machine)
    job = _Job(function, device, machine_rank * processes_per_machine, world_size, url, threads)
    outcomes = torch.multiprocessing.get_context("spawn").SimpleQueue()
    try:
        workers = torch.multiprocessing.spawn(_work, args=(job, outcomes), nprocs=processes_per_machine, join=False)
        return _wait_for(workers, outcomes)
    finally:
        outcomes.close()


def _work(local_rank: int, job: _Job, outcomes: SimpleQueue) -> None:
    """A started process. The first one sends its result, and any sends an error that needs no traceback."""
    silence_file_errors_in_threads()
    try:
        with file_errors_as_input_errors():
            result = job.run(local_rank)
    except (InputError, KeyboardInterrupt) as error:
        outcomes.put(error)
        sys.exit(1)
    if local_rank == 0:
        outcomes.put(result)


def _wait_for(workers: ProcessContext, outcomes: SimpleQueue) -> Any:
    received = []

    def receive() -> None:
        while not outcomes.empty():
            received.append(outcomes.get())

    def pass_on_signal() -> None:
        for process in workers.processes:
            process.terminate()

    with noting_stop_signals(pass_on_signal) as signals:
        try:
            while not workers.join(timeout=1, grace_period=_GRACE_SECONDS):
                receive()  # A process cannot end while it is sending more than the pipe holds.
        except (ProcessExitedException, ProcessRaisedException) as failure:
            receive()
            # One process's mistake breaks the others' connections, and one of those may have ended first.
            for outcome in received:
                if isinstance(outcome, BaseException):
                    raise outcome from None
            if isinstance(failure, ProcessRaisedException):
                raise
            if signals and failure.exit_code in (-signal.SIGINT, -signal.SIGTERM):  # It was still starting.
                raise Interrupted("Interrupted.", signals[0]) from None
            raise InputError(str(failure)) from None
    receive()
    return received[0]
