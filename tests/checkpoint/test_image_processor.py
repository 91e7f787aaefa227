"""A transformers model gets the pixels that transformers' own image processor would give it."""

import json

import numpy as np
import pytest
import torch
import transformers

import aqt
from aqt.inference.onnx_check import open_session, random_images
from aqt.inference.onnx_resize import resize_graph
from tests.checkpoint.test_from_transformers import saved_peer

SMALL = {"size": {"height": 40, "width": 64}}


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    saved_peer(folder := tmp_path_factory.mktemp("detr"), "detr")
    return folder


@pytest.fixture
def folder(saved_model, tmp_path):
    for file in saved_model.iterdir():
        (tmp_path / file.name).symlink_to(file)
    return tmp_path


@pytest.mark.parametrize(
    "settings",
    [
        {},
        SMALL,
        {"size": [64, 40]},
        {"size": {"max_height": 50, "max_width": 77}},
        {"size": {"shortest_edge": 60, "longest_edge": 90}},
        {"size": 60, "max_size": 90},
        {"size": 900},
        {"do_resize": False},
        SMALL | {"resample": 3},
        SMALL | {"do_normalize": False},
        SMALL | {"do_rescale": False, "image_mean": [100, 110, 120], "image_std": [50, 60, 70]},
        SMALL | {"do_rescale": False, "do_normalize": False},
        SMALL | {"rescale_factor": 1 / 128, "image_mean": 0.5, "image_std": 0.25},
    ],
    ids=str,
)
def test_prediction_and_export_follow_the_processor(folder, settings):
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    predictor, peer = aqt.Predictor(folder, device="cpu"), transformers.DetrImageProcessor.from_pretrained(folder)
    mean, deviation = predictor.model.pixel_mean, predictor.model.pixel_std
    for shape in [(1, 100, 200), (1, 203, 131), (1, 60, 71), (1, 95, 95)]:
        (image,) = random_images(shape, np.random.default_rng(0))
        pixels, expected = predictor.prepare(image)["image"], peer(image, return_tensors="pt")["pixel_values"][0]
        # The two libraries' filters differ by rounding, so the comparison is in grey levels.
        torch.testing.assert_close(pixels.float(), expected * deviation + mean, atol=2.01, rtol=0)
        if "resample" not in settings:
            session = open_session(resize_graph(predictor.mapper).SerializeToString())
            np.testing.assert_array_equal(session.run(["resized"], {"images": image[None]})[0][0], pixels)


def test_the_settings_may_be_a_section_of_the_processor_s(folder):
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": SMALL}))
    assert aqt.Predictor(folder, device="cpu").prepare(np.zeros((9, 9), np.uint8))["image"].shape == (3, 40, 64)


@pytest.mark.parametrize(
    "settings",
    [
        {"size": {"longest_edge": 90}},
        {"size": "big"},
        {"rescale_factor": 0},
        {"image_std": [1, 2]},
        {"image_std": 0},
        [],
    ],
    ids=str,
)
def test_settings_without_a_meaning_are_refused(folder, settings):
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    with pytest.raises(aqt.InputError):
        aqt.Predictor(folder, device="cpu")
