"""Kills, signals, full disks and rival runs."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
import torch

import aqt
from aqt.config import to_lazy
from aqt.engine import Trainer, run_evaluation, run_training
from aqt.engine.saving import newest_checkpoint, numbered_checkpoints
from tests import tiny
from tests.conftest import REPOSITORY
from tests.engine.forking import Job

LIGHT = tiny.PLUS | tiny.only("space") | {"MODEL.RESNETS.OUT_FEATURES": ["res2"], "MODEL.DETECTOR.LEVELS": 1}
LIGHT |= {"MODEL.DETECTOR.ENCODER_LAYERS": 1, "MODEL.DETECTOR.DECODER_LAYERS": 1, "MODEL.DETECTOR.DROPOUT": 0.1}
LIGHT |= {"DATASETS.TEST": "", "DATASETS.TEST_IMAGES": "", "SOLVER.BURN_IN": 3, "MODEL.TEACHER.STOP_ON_COLLAPSE": False}
ENDLESS = {"SOLVER.MAX_ITER": 10**6, "SOLVER.CHECKPOINT_PERIOD": 0}


def train(scenes, folder, settings, prepare=None):
    arguments = ["train", "--resume", "--config-file", "small/aqt.yaml"]
    folder.with_suffix(".err").touch()  # On a busy machine, a kill may come before the job has opened it.
    return Job([*arguments, *tiny.command_line(scenes, folder, LIGHT | settings)], folder.with_suffix(".err"), prepare)


def log(folder):
    return (folder / "log.txt").read_text() if (folder / "log.txt").exists() else ""


def saved_step(folder):
    return newest[1]["iteration"] if (newest := newest_checkpoint(folder)) else -1


def test_fifty_kills_lose_nothing(scenes, tmp_path):
    folder, chance, torn_saves = tmp_path / "killed", random.Random(0), 0
    # The schedule does not depend on the last step, which is not known yet.
    settings = {"SOLVER.CHECKPOINT_PERIOD": 1, "SOLVER.CHECKPOINTS_TO_KEEP": 1, "SOLVER.STEPS": []}
    settings |= {"MODEL.TEACHER.AVERAGE_SPAN": 1e-7}
    for kill in range(50):
        before, starts = saved_step(folder), log(folder).count("Starting training")
        job = train(scenes, folder, ENDLESS | settings)
        if kill % 5:
            job.wait_for(lambda: log(folder).count("Starting training") > starts)  # noqa: B023
            assert f"Starting training from iteration {before + 1}\n" in log(folder)
        if kill % 2 and kill % 5:
            job.wait_for(lambda: any(folder.glob(".model_*.partial")))
        else:
            time.sleep(chance.uniform(0, 0.4))
        job.process.kill()
        assert job.result()[0] == -signal.SIGKILL
        torn_saves += any(folder.glob(".model_*.partial"))
        assert saved_step(folder) >= before
    assert torn_saves >= 3

    settings["SOLVER.MAX_ITER"] = max(saved_step(folder) + 3, 6)
    assert train(scenes, folder, settings).result()[0] == train(scenes, tmp_path / "whole", settings).result()[0] == 0
    torch.testing.assert_close(tiny.learned(folder), tiny.learned(tmp_path / "whole"), rtol=0, atol=0)
    assert len(numbered_checkpoints(folder)) == 1 and not any(folder.glob(".*.partial"))
    steps = tiny.logged(folder, "iteration")
    assert steps == sorted(steps)


def limit_file_size(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("room", [300, 100_000])
def test_a_full_disk_leaves_the_last_checkpoint(scenes, tmp_path, room):
    folder, settings = tmp_path / "run", {"SOLVER.CHECKPOINT_PERIOD": 1, "SOLVER.CHECKPOINTS_TO_KEEP": 1}
    settings["SOLVER.BURN_IN"] = 1
    assert train(scenes, folder, settings | {"SOLVER.MAX_ITER": 2}).result()[0] == 0
    status, message = train(scenes, folder, settings | {"SOLVER.MAX_ITER": 4}, partial(limit_file_size, room)).result()
    assert status == 1 and "cannot write" in message and "Traceback" not in message
    assert saved_step(folder) == 1 and not any(folder.glob(".*.partial"))
    assert train(scenes, folder, settings | {"SOLVER.MAX_ITER": 4}).result()[0] == 0


def test_a_disk_that_fills_between_saves_ends_the_run(scenes, tmp_path):
    job = train(scenes, tmp_path / "run", ENDLESS | {"VIS_PERIOD": 1}, partial(limit_file_size, 50_000))
    status, message = job.result()
    assert status == 1 and "cannot write" in message and "Traceback" not in message


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_exits_and_no_rival_shares_the_folder(scenes, tmp_path, number):
    folder = tmp_path / "run"
    job = train(scenes, folder, ENDLESS | {"DATALOADER.NUM_WORKERS": 1})
    job.wait_for(lambda: "iter: 19" in log(folder))
    with pytest.raises(aqt.InputError, match="Another run is using"):
        run_training(tiny.run_config(scenes, folder, LIGHT), resume=True)
    job.signal(number)
    status, message = job.result()
    assert status == 128 + number and "Traceback" not in message
    assert f"Stopped after step {saved_step(folder)}," in message and saved_step(folder) >= 19


def test_two_processes_stop_together_die_together_and_resume_as_one(scenes, tmp_path):
    def start(ready):
        command = [sys.executable, REPOSITORY / "train_net.py", "--config-file", "small/aqt.yaml", "--resume"]
        command += ["--num-gpus", "2", *tiny.command_line(scenes, tmp_path, LIGHT | ENDLESS)]
        job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        while not ready():
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.1)
        return job

    job = start(lambda: "iter: 19" in log(tmp_path))
    job.terminate()
    message = job.communicate(timeout=120)[1]
    step = saved_step(tmp_path)
    assert job.returncode == 128 + signal.SIGTERM and step >= 19 and "Traceback" not in message

    job = start(lambda: log(tmp_path).count("Starting training") == 2)
    workers = [child for child in psutil.Process(job.pid).children() if "spawn_main" in " ".join(child.cmdline())]
    workers[1].kill()
    message = job.communicate(timeout=120)[1]
    assert job.returncode == 1 and "SIGKILL" in message and not workers[0].is_running()

    step = saved_step(tmp_path)
    settings = LIGHT | {"SOLVER.MAX_ITER": step + 3, "SOLVER.STEPS": [step + 2], "SOLVER.BASE_LR": 1e-4}
    run_training(tiny.run_config(scenes, tmp_path, settings), resume=True)
    assert tiny.logged(tmp_path, "lr")[-1] == pytest.approx(1e-5)
    assert tiny.saved(tmp_path)["trainer"]["teaching"]["steps"] == step


@pytest.fixture(scope="module")
def short_run(scenes, tmp_path_factory):
    output = tmp_path_factory.mktemp("short")
    run_training(tiny.run_config(scenes, output, LIGHT | {"SOLVER.MAX_ITER": 5, "SOLVER.CHECKPOINT_PERIOD": 1}))
    return output


def test_old_checkpoints_are_pruned_and_a_damaged_one_is_passed_over(short_run, tmp_path):
    folder = shutil.copytree(short_run, tmp_path / "run")
    assert [path.stem[-1] for path in numbered_checkpoints(folder)] == ["2", "3", "4"]
    for name in ("model_final.pth", "model_0000004.pth"):
        (folder / name).write_bytes((folder / name).read_bytes()[:5000])
    assert saved_step(folder) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"MODEL.WEIGHTS": "other.pth"}, "cannot change on --resume"),
        ({"SOLVER.BURN_IN": 7}, "has a teacher already"),
        ({"SOLVER.MAX_ITER": 2}, "past SOLVER.MAX_ITER"),
        ({"MODEL.RESNETS.STRIDE_IN_1X1": True}, "trained with MODEL.RESNETS.STRIDE_IN_1X1 False"),
        ({"MODEL.DETECTOR.FFN_WIDTH": 64}, "another shape"),
    ],
)
def test_a_change_that_cannot_be_honoured_is_refused(short_run, scenes, change, message):
    with pytest.raises(aqt.InputError, match=message):
        run_training(tiny.run_config(scenes, short_run, LIGHT | {"SOLVER.MAX_ITER": 9} | change), resume=True)


def test_a_step_that_is_not_finite_reaches_neither_student_nor_teacher(short_run, scenes, tmp_path, monkeypatch):
    folder, accumulate = shutil.copytree(short_run, tmp_path / "run"), Trainer.accumulate_gradients

    def poisoned(trainer, batch):
        losses = accumulate(trainer, batch)
        trainer.model.detector.level_embedding.grad[0, 0] = torch.nan
        return losses

    monkeypatch.setattr(Trainer, "accumulate_gradients", poisoned)
    run_training(tiny.run_config(scenes, folder, LIGHT | {"SOLVER.MAX_ITER": 7}), resume=True)
    before, after = tiny.learned(short_run), tiny.learned(folder)
    torch.testing.assert_close(after["model"], before["model"], rtol=0, atol=0)
    torch.testing.assert_close(after["teaching"]["student"], before["teaching"]["student"], rtol=0, atol=0)
    assert after["skipped_steps"] == tiny.logged(folder, "skipped_steps")[-1] == 2


@pytest.mark.parametrize("name", [".lock", "log.txt", "metrics.json", "test0_fog"])
@pytest.mark.parametrize("run", [run_training, run_evaluation])
def test_a_link_that_would_be_written_through_is_refused(scenes, tmp_path, name, run):
    (tmp_path / "run").mkdir()
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "run" / name).symlink_to(tmp_path / "mine")
    with pytest.raises(aqt.InputError, match=f"{name} is a symbolic link"):
        run(tiny.run_config(scenes, tmp_path / "run"))
    assert (tmp_path / "mine").read_text() == "mine"


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("kind", [lambda cfg: cfg, to_lazy], ids=["yaml", "lazy"])
def test_no_other_link_is_written_through(scenes, tmp_path, link, kind):
    folder, mine = tmp_path / "run", tmp_path / "mine"
    folder.mkdir()
    mine.write_text("mine")
    names = ["config.yaml", "lazy_config.yaml", "results.json", "precision_recall.json", "last_checkpoint"]
    names += [f".config.yaml.{os.getpid()}.partial", *[".lock", "log.txt", "metrics.json"] * (link is os.link)]
    for name in names:
        link(mine, folder / name)
    run_training(kind(tiny.run_config(scenes, folder, {"SOLVER.MAX_ITER": 1})))
    assert mine.read_text() == "mine" and "AP50" in (folder / "results.json").read_text()


def test_running_out_of_memory_names_the_setting(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "accumulate_gradients", lambda *_: torch.empty(2**50))
    with pytest.raises(aqt.InputError, match=r"Out of memory. Lower SOLVER\.IMS_PER_PASS"):
        run_training(tiny.run_config(scenes, tmp_path, LIGHT | {"SOLVER.MAX_ITER": 4}))


@pytest.mark.slow
def test_memory_is_flat_over_5000_steps(scenes, tmp_path):
    folder, resident = tmp_path / "run", {}
    sizes = {"INPUT.MIN_SIZE_TRAIN": [32, 64], "INPUT.MIN_SIZE_TRAIN_SAMPLING": "range"}
    job = train(scenes, folder, ENDLESS | sizes)
    for step in (1000, 2000, 3000, 4000, 5000):
        while f"iter: {step - 1} " not in log(folder):
            assert job.process.is_alive()
            time.sleep(1)
        memory = psutil.Process(job.process.pid).memory_info()
        resident[step] = (memory.rss - memory.shared) >> 20  # The system may drop libraries' pages, and hide a leak.
    job.process.kill()
    print(resident)
    assert resident[5000] < 1.03 * resident[1000]
