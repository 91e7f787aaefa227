"""Puts back the global state that training and the libraries under it change."""

import logging
import os
import random
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.utils.data._utils import signal_handling

from aqt.runtime.signals import is_main_thread


@contextmanager
def keeping_process_state() -> Iterator[None]:
    """Restore the random generators, PyTorch's threads, the root logger, the environment and SIGCHLD's handler."""
    with _keeping_random_states(), _keeping_threads(), _keeping_root_logger(), _keeping_environment():  # noqa: SIM117
        with _keeping_child_signal():
            yield


@contextmanager
def keeping_numpy_random_state() -> Iterator[None]:
    """Restore NumPy's global generator, from which Detectron2's augmentations draw."""
    state = np.random.get_state()
    try:
        yield
    finally:
        np.random.set_state(state)


@contextmanager
def _keeping_random_states() -> Iterator[None]:
    python_state, cpu_state = random.getstate(), torch.get_rng_state()
    gpu_states = None
    if torch.cuda.is_initialized():  # Asking for the states would start CUDA.
        gpu_states = torch.cuda.get_rng_state_all()
    try:
        with keeping_numpy_random_state():
            yield
    finally:
        random.setstate(python_state)
        torch.set_rng_state(cpu_state)
        if gpu_states is None:  # No GPU had drawn a number, so each was at the start of the caller's seed.
            torch.cuda.manual_seed_all(torch.initial_seed())
        else:
            torch.cuda.set_rng_state_all(gpu_states)


@contextmanager
def _keeping_threads() -> Iterator[None]:
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)


@contextmanager
def _keeping_root_logger() -> Iterator[None]:
    """A library that calls `logging.warning` gives a root logger without handlers one."""
    handlers, level = list(logging.root.handlers), logging.root.level
    try:
        yield
    finally:
        logging.root.handlers[:] = handlers
        logging.root.setLevel(level)


@contextmanager
def _keeping_environment() -> Iterator[None]:
    """PyTorch's compiler, which the optimizers import, notes its cache folder in the environment."""
    saved = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - saved.keys():
            del os.environ[name]
        os.environ.update(saved.items() - os.environ.items())


@contextmanager
def _keeping_child_signal() -> Iterator[None]:
    """The first DataLoader with workers on the main thread installs a handler, and never removes it."""
    handler, was_set = signal.getsignal(signal.SIGCHLD), signal_handling._SIGCHLD_handler_set
    try:
        yield
    finally:
        if signal_handling._SIGCHLD_handler_set and not was_set and handler is not None and is_main_thread():
            signal.signal(signal.SIGCHLD, handler)
            signal_handling._SIGCHLD_handler_set = False  # The next DataLoader installs it again.
