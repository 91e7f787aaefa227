"""Runs a command in a forked process, which spares it the seconds that importing takes."""

import multiprocessing
import os
import sys
import time

import torch

from aqt.cli import main

# Its server imports aqt once, and has never started the threads that make forking pytest itself unsafe.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["aqt.engine", "aqt.ops.attention.numba_kernel", "torch._dynamo", __name__])


def _run(arguments, errors, prepare):
    os.setsid()  # so that a test can signal the whole job, as a terminal or a scheduler does
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)
    if prepare:
        prepare()
    main(arguments)
    sys.stderr.flush()


class Job:
    def __init__(self, arguments, errors, prepare=None):
        self.errors = errors
        self.process = _CONTEXT.Process(target=_run, args=([str(item) for item in arguments], errors, prepare))
        self.process.start()

    def wait_for(self, condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.process.is_alive() and time.monotonic() < deadline, self.errors.read_text()
            time.sleep(0.002)

    def signal(self, number):
        os.killpg(self.process.pid, number)

    def result(self):
        """The exit status, and standard error."""
        self.process.join(240)
        return self.process.exitcode, self.errors.read_text()
