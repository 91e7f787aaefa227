"""What aqt says on a host with a GPU that PyTorch cannot use."""

from types import SimpleNamespace

import pytest
import torch

from aqt import InputError
from aqt.detectors import DETECTORS
from aqt.runtime import gpu
from aqt.runtime.hardware import checked_device, default_device


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A machine without a GPU, whose programs and PCI devices are in the returned folder."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpu, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    return tmp_path


def add_driver(host, script="echo 'Tesla T4, 535.54'"):
    (host / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (host / "nvidia-smi").chmod(0o755)


def add_card(host, vendor):
    (host / vendor).mkdir()
    (host / vendor / "vendor").write_text(f"{vendor}\n")
    (host / vendor / "class").write_text("0x030200\n")


def test_there_is_nothing_to_say_without_an_nvidia_gpu(host):
    add_card(host, "0x8086")
    assert gpu.why_no_gpu() == ""


def test_a_card_without_a_working_driver(host):
    add_card(host, "0x10de")
    add_driver(host, "exit 9")
    assert "Install NVIDIA's driver" in gpu.why_no_gpu()


def test_an_old_driver_is_named_when_the_gpu_is_asked_for(host):
    add_driver(host)
    with pytest.raises(InputError, match=r"CUDA 13\.2.*Tesla T4 with driver 535\.54"):
        checked_device("cuda")


def test_a_cpu_build_and_a_hidden_gpu(host, monkeypatch):
    add_driver(host)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "hides the Tesla T4" in gpu.why_no_gpu()
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "built without CUDA" in gpu.why_no_gpu()


@pytest.mark.parametrize(("capability", "device"), [((7, 0), "cpu"), ((7, 5), "cuda"), ((12, 1), "cuda")])
def test_a_gpu_older_than_pytorchs_kernels_is_not_the_default(monkeypatch, capability, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GPU")
    assert default_device() == device
    assert ("needs 7.5 or more" in gpu.why_no_gpu()) == (device == "cpu")


def test_planning_for_several_gpus_leaves_the_gpu_to_another_process(monkeypatch):
    from aqt import get_config
    from aqt.workflow import estimate

    for name, entry in list(DETECTORS.items()):  # The other process does not know the detectors of other tests.
        if not entry.detector.__module__.startswith("aqt."):
            monkeypatch.delitem(DETECTORS, name)
    # This process would fail with a TypeError. The other has no GPU, and says so.
    monkeypatch.setattr(estimate, "as_tree", None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    survey = SimpleNamespace(class_names=["car"])
    with pytest.raises(InputError, match="The device is cuda"):
        estimate.measure_speed(get_config("small/aqt.yaml", ["MODEL.DEVICE", "cuda"]), survey, processes=2)
