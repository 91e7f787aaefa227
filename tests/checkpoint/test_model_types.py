"""A detector's registry entry alone makes a transformers model of its type work as weights."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import aqt
from aqt.checkpoint import read_checkpoint
from aqt.detectors import DETECTORS, Detector, Features, best_detections, register_detector
from tests import tiny


class Patches(Detector):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.embed = nn.Conv2d(3, self.settings.width, 16, stride=16)
        self.head = nn.Linear(self.settings.width, self.num_classes + 4)

    def forward(self, images, image_sizes):
        features = Features.from_maps([self.embed(images)], images, image_sizes)
        return self.head(features.neck).sigmoid(), features

    def decode(self, outputs, count):
        return best_detections(outputs[..., 4:], outputs[..., :4], count)


def convert_patches(config, weights):
    if config.get("patch_size", 16) != 16:
        raise ValueError("its patches are not 16 pixels wide")
    state_dict = {key.removeprefix("patches."): value for key, value in weights.items()}
    return {"MODEL.DETECTOR.WIDTH": config["hidden_size"]}, state_dict


@pytest.fixture
def registered():
    register_detector("Patches", from_transformers={"patches": convert_patches})(Patches)
    yield
    del DETECTORS["Patches"]


def save(folder, **config):
    torch.manual_seed(0)
    detector = Patches(width=8, num_classes=2)
    weights = {f"patches.{key}": value for key, value in detector.state_dict().items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    config = {"model_type": "patches", "hidden_size": 8, "id2label": {"0": "cat", "1": "dog"}} | config
    (folder / "config.json").write_text(json.dumps(config))
    processor = {"do_resize": False, "do_normalize": False}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return detector


@pytest.mark.parametrize("place", ["folder", "hub"])
def test_a_registered_type_predicts(registered, tmp_path, monkeypatch, place):
    detector = save(tmp_path)
    monkeypatch.setattr("aqt.checkpoint.hub.fetch", lambda repository, name, **_: tmp_path / name)
    predictor = aqt.Predictor(tmp_path if place == "folder" else "someone/patches", device="cpu", precision="float32")
    image = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
    expected = detector.detect([torch.from_numpy(image).permute(2, 0, 1) / 255], 3)
    assert predictor.class_names == ["cat", "dog"]
    torch.testing.assert_close(predictor(image).scores[:3], expected.scores[0])


def test_an_unknown_type_is_told_the_supported_ones(registered, tmp_path):
    save(tmp_path, model_type="yolos")
    with pytest.raises(aqt.InputError, match=r"type 'yolos'.*supported types are: deformable_detr, detr, .*patches\."):
        read_checkpoint(tmp_path)


def test_a_converter_s_refusal_reaches_the_user(registered, tmp_path):
    save(tmp_path, patch_size=8)
    with pytest.raises(aqt.InputError, match="not 16 pixels wide"):
        read_checkpoint(tmp_path)


def test_a_type_has_one_reader():
    with pytest.raises(ValueError, match="DETR reads the model type detr already"):
        register_detector("Patches", from_transformers={"detr": convert_patches})(Patches)
    assert "Patches" not in DETECTORS


@pytest.mark.parametrize("name", ["model.pth", "backbone.pth"])
def test_other_weights_in_a_transformers_folder_keep_their_layout(tmp_path, name):
    save(tmp_path)
    model = tiny.model()
    weights = (model if name == "model.pth" else model.detector.backbone).state_dict()
    torch.save(weights, tmp_path / name)
    assert list(read_checkpoint(tmp_path / name)["model"]) == list(weights)
