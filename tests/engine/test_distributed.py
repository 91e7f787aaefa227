import json
import socket
import subprocess
import sys

import pytest
import torch

from tests import tiny
from tests.conftest import REPOSITORY
from tests.engine import two_processes

TRAIN = [sys.executable, REPOSITORY / "train_net.py", "--config-file", "small/aqt.yaml"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


@pytest.fixture(scope="module")
def torchrun_output(scenes, tmp_path_factory):
    output = tmp_path_factory.mktemp("two_processes")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    address = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    subprocess.run(
        [*torchrun, *address, "-m", "tests.engine.two_processes", scenes, output],
        check=True,
        cwd=REPOSITORY,
        timeout=600,
    )
    return output


@pytest.mark.parametrize("case", two_processes.CASES)
def test_two_processes_train_as_one_does(torchrun_output, scenes, tmp_path, case):
    two_processes.train(case, scenes, tmp_path)
    one, two = tmp_path / case, torchrun_output / case
    assert tiny.logged_losses(two) == pytest.approx(tiny.logged_losses(one), rel=1e-3)
    assert tiny.learned(two)["skipped_steps"] == (case == "skipped_step")
    torch.testing.assert_close(tiny.saved(two)["model"], tiny.saved(one)["model"], rtol=1e-5, atol=2e-6)


def test_num_gpus_and_num_machines_start_the_same_job(scenes, tmp_path):
    subprocess.run(
        [*TRAIN, "--num-gpus", "2", *tiny.command_line(scenes, tmp_path / "local", {"DATALOADER.NUM_WORKERS": 1})],
        check=True,
        timeout=300,
    )
    job = [*TRAIN, "--num-machines", "2", "--dist-url", f"tcp://127.0.0.1:{free_port()}", "--machine-rank"]
    machines = [subprocess.Popen([*job, rank, *tiny.command_line(scenes, tmp_path / "apart")]) for rank in "01"]
    assert [machine.wait(300) for machine in machines] == [0, 0]
    assert "with 2 process(es)" in (tmp_path / "apart" / "log.txt").read_text()
    assert tiny.logged_losses(tmp_path / "apart") == pytest.approx(tiny.logged_losses(tmp_path / "local"), rel=1e-2)
    assert json.loads((tmp_path / "local" / "results.json").read_text())["images"] == 5

    # Only the first machine's folder has the checkpoint.
    commands = [tiny.command_line(scenes, tmp_path / folder) for folder in ("apart", "elsewhere")]
    machines = [
        subprocess.Popen([*job, rank, "--resume", *command], stderr=subprocess.PIPE, text=True)
        for rank, command in zip("01", commands, strict=True)
    ]
    messages = "".join(machine.communicate(timeout=300)[1] for machine in machines)
    assert "different checkpoints" in messages and "Traceback" not in messages
