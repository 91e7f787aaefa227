import os

import pytest
import safetensors.torch
import timm
import torch
from detectron2.modeling import build_model

import aqt
from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.weights import _without_unused_logit
from tests import tiny


def save(folder, model, **extra):
    torch.save({"model": model.state_dict(), **extra}, folder / "model.pth")
    return folder / "model.pth"


@pytest.mark.parametrize("depth", [18, 50])
def test_an_imagenet_resnet_gives_the_same_maps(tmp_path, depth):
    resnet = timm.create_model(f"resnet{depth}", zero_init_last=False).eval()
    for norm in resnet.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            for statistic in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
                statistic.uniform_(0.5, 1)
    safetensors.torch.save_file(resnet.state_dict(), tmp_path / "resnet.safetensors")
    settings = {"MODEL.RESNETS.DEPTH": depth, "MODEL.RESNETS.RES2_OUT_CHANNELS": 64 if depth == 18 else 256}
    model = tiny.model(settings | {"MODEL.RESNETS.OUT_FEATURES": ["res4"]})
    aqt.load_weights(model, tmp_path / "resnet.safetensors")
    image = torch.randn(1, 3, 97, 131)
    expected = resnet.forward_intermediates(image, indices=[3], intermediates_only=True)[0]
    torch.testing.assert_close(model.detector.backbone(image)["res4"], expected, atol=1e-4, rtol=1e-4)


def test_a_hub_name_is_downloaded(tmp_path, monkeypatch):
    resnet = timm.create_model("resnet18")
    safetensors.torch.save_file(resnet.state_dict(), tmp_path / "model.safetensors")
    hub = {("timm/resnet18.tv_in1k", "model.safetensors"): tmp_path / "model.safetensors"}
    for lookup in ("try_to_load_from_cache", "get_hf_file_metadata"):
        monkeypatch.setattr(f"huggingface_hub.{lookup}", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name: hub[name])
    cfg = aqt.get_config("small/aqt.yaml", ["MODEL.DEVICE", "cpu"])
    model = build_model(cfg)
    aqt.load_weights(model, cfg.MODEL.WEIGHTS)
    assert model.detector.backbone.stem.conv1.weight.equal(resnet.conv1.weight)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"MODEL.DETECTOR.DECODER_LAYERS": 3}, r"Missing from the file: detector\.decoder\.2\."),
        ({"MODEL.DETECTOR.BOX_REFINEMENT": False}, r"Not in the model: detector\.heads\.1\."),
        (
            {"MODEL.DETECTOR.NUM_CLASSES": 2},
            r"heads\.0\.classifier\.weight \(\[3, 64\] in the file, \[2, 64\]",
        ),
    ],
)
def test_weights_that_do_not_fit_name_the_keys_and_change_nothing(tmp_path, settings, message):
    file, model = save(tmp_path, tiny.model(seed=1)), tiny.model(settings)
    with pytest.raises(aqt.InputError, match=message):
        aqt.load_weights(model, file)
    torch.testing.assert_close(model.state_dict(), tiny.model(settings).state_dict())


def test_adapters_may_be_on_one_side_only(tmp_path):
    saved, model = (
        tiny.model(tiny.only("space", "channel"), seed=1),
        tiny.model(tiny.only("space", "instance")),
    )
    aqt.load_weights(model, save(tmp_path, saved))
    torch.testing.assert_close(model.detector.state_dict(), saved.detector.state_dict())
    assert model.adapters["space"].query.equal(saved.adapters["space"].query)


@pytest.mark.parametrize("stated_by", ["file", "user"])
def test_classes_are_matched_by_name(tmp_path, stated_by):
    saved, model, order = tiny.model(seed=1), tiny.model(), ["Bus", "car", "person"]
    file = save(tmp_path, saved, class_names=order if stated_by == "file" else [])
    model.class_names = ["car", "person", "bus"]
    aqt.load_weights(model, file, order if stated_by == "user" else order[::-1])
    assert model.detector.heads[1].classifier.weight.equal(saved.detector.heads[1].classifier.weight[[1, 2, 0]])
    with pytest.raises(aqt.InputError, match="for the classes Bus, car, person"):
        model.class_names = ["cat", "dog", "bus"]
        aqt.load_weights(model, file, order)


def test_the_authors_extra_logit_is_dropped_but_objectness_stays():
    weights = dict.fromkeys(
        ("detector.heads.0.classifier.bias", "detector.queries.heads.classifier.bias"), torch.arange(4)
    )
    assert [rows.tolist() for rows in _without_unused_logit(weights, 3).values()] == [[1, 2, 3], [0, 1, 2]]
    assert [rows.tolist() for rows in _without_unused_logit(weights, 4).values()] == [[0, 1, 2, 3]] * 2


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_files_that_are_no_checkpoint(tmp_path):
    model = tiny.model()
    whole = save(tmp_path, model).read_bytes()
    for name, content in {
        "empty.pth": b"",
        "cut.pth": whole[:5000],
        "text.pth": b"hello",
        "x.safetensors": b"{}",
    }.items():
        (tmp_path / name).write_bytes(content)
    torch.save({"model": MakesAFolder(tmp_path / "ran")}, tmp_path / "code.pth")
    torch.save([1, 2], tmp_path / "list.pth")
    save(tmp_path, model, aqt_format=99)
    for file in list(tmp_path.iterdir()):
        with pytest.raises(aqt.InputError, match=file.name):
            aqt.load_weights(model, file)
    assert not (tmp_path / "ran").exists()


def test_a_file_in_pytorch_s_old_format_may_be_cut_anywhere(tmp_path):
    torch.save({"weight": torch.zeros(2)}, path := tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(aqt.InputError, match="cut short"):
            read_checkpoint(path)
