import cv2
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import aqt
from aqt.config import to_lazy
from aqt.config.lazy import build
from aqt.engine.building import load_trained_model
from tests import tiny


@pytest.fixture(scope="module")
def predictor(trained):
    return aqt.Predictor(trained / "model_final.pth", device="cpu", precision="float32")


def assert_same(found, expected):
    assert found.image_size == expected.image_size
    torch.testing.assert_close(found.scores, expected.scores, atol=1e-5, rtol=0)
    # Scores that nearly tie may swap places.
    distances = (found.pred_boxes.tensor[:, None] - expected.pred_boxes.tensor).abs().amax(dim=-1)
    assert ((distances < 1e-2) & (found.pred_classes[:, None] == expected.pred_classes)).any(dim=1).all()


def test_it_gives_the_boxes_of_evaluation(predictor, trained, scenes, tmp_path):
    tree = to_lazy(tiny.run_config(scenes, tmp_path))
    model, (loader,) = load_trained_model(tree, trained / "model_final.pth"), build(tree.dataloader.test)
    assert predictor.class_names == ["car", "person"]
    for found, batch in zip(predictor([record["file_name"] for record in loader.records]), loader, strict=True):
        assert_same(found, model(batch)[0]["instances"])


def test_every_kind_of_input_and_any_neighbours_give_the_same(predictor, scenes, tmp_path):
    path = scenes / "fog/0001.png"
    image, exif = Image.open(path), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    other_size = np.zeros((300, 40, 3), np.uint8)
    kinds = [
        str(path),
        other_size,
        image,
        np.asarray(image),
        image.convert("RGBA"),
        Image.open(tmp_path / "turned.png"),
    ]
    results = predictor(kinds)
    assert results.pop(1).image_size == (300, 40)
    for found in results:
        assert_same(found, predictor(path))
    assert predictor([]) == []


@pytest.mark.parametrize("channels", [0, slice(None)], ids=["grey", "colour"])
def test_12_bits_give_the_pixels_of_8_in_training_and_in_every_kind_of_input(predictor, scenes, tmp_path, channels):
    picture = np.array(Image.open(scenes / "clear/0001.png"))[..., channels]
    values, path = picture.astype(np.uint16) * 16, tmp_path / "deep.png"
    cv2.imwrite(path, values[..., ::-1] if values.ndim == 3 else values)
    expected = predictor.prepare(picture)["image"]
    assert predictor.mapper({"file_name": path})["image"].equal(expected)
    for image in (path, Image.open(path), values, values.astype(np.int32)):
        assert predictor.prepare(image)["image"].equal(expected)


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1)])
def test_a_very_thin_image_gets_boxes_inside_it(predictor, size):
    found = predictor(np.zeros((*size, 3), np.uint8))
    assert found.image_size == size and (found.pred_boxes.tensor <= torch.tensor(size[::-1] * 2)).all()


@pytest.mark.parametrize("image", [np.zeros((3, 20, 30), np.uint8), np.zeros((20, 30, 3)), [None]])
def test_other_inputs_are_refused(predictor, image):
    with pytest.raises(aqt.InputError, match="RGB uint8"):
        predictor(image)


def test_a_checkpoint_cannot_name_code_to_run(trained, tmp_path):
    checkpoint = tiny.saved(trained)
    checkpoint["architecture"]["loss"] = {"_target_": "os.mkdir", "path": str(tmp_path / "ran")}
    torch.save(checkpoint, tmp_path / "model.pth")
    with pytest.raises(aqt.InputError, match=r"os\.mkdir"):
        aqt.Predictor(tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()


def test_bare_weights_do_not_describe_a_model(trained, tmp_path):
    torch.save(tiny.saved(trained)["model"], tmp_path / "model.pth")
    with pytest.raises(aqt.InputError, match=r"MODEL\.WEIGHTS"):
        aqt.Predictor(tmp_path / "model.pth")
