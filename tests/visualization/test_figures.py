import numpy as np
import pytest
import torch
from detectron2.structures import Boxes, Instances
from PIL import Image

import aqt
from aqt.checkpoint import read_checkpoint
from aqt.data.transforms.augmentation import Mapper, resize
from aqt.inspection.attention import attention_figure
from aqt.inspection.comparison import Comparison, NamedBoxes
from aqt.inspection.models import NamedModel
from aqt.inspection.separability import separability
from aqt.layers.grid import TokenGrid
from aqt.visualization.attention import attention_map
from aqt.visualization.batches import batch_figure
from aqt.visualization.colours import class_colours, nth_colour
from aqt.visualization.detections import draw_labelled
from aqt.visualization.figure import Figure, Panel, panel_scale
from aqt.visualization.fonts import legible
from tests import tiny

MAPPER = Mapper(augmentations=[resize(short_sides=[48])])


def painted(picture, colour):
    """The XYXY extent of the pixels of this colour."""
    rows, columns = np.nonzero((np.abs(np.asarray(picture) / 255 - colour) < 0.02).all(axis=-1))
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def test_a_checkpoint_gives_its_queries_and_the_predictor_s_boxes(trained, scenes):
    weights, file = trained / "model_final.pth", str(scenes / "fog/0001.png")
    named = NamedModel.from_checkpoint("m", read_checkpoint(weights), "m", torch.device("cpu"))
    seen, expected = named.inspect(file), aqt.Predictor(weights, device="cpu", precision="float32")(file)
    torch.testing.assert_close(seen.detections.pred_boxes.tensor, expected.pred_boxes.tensor)
    best = seen.queries[int(seen.queries.scores.argmax())]
    torch.testing.assert_close(best.pred_boxes.tensor, expected.pred_boxes.tensor[:1])
    assert torch.equal(named.model.adapters["space"].query, tiny.saved(trained)["model"]["adapters.space.query"])


@pytest.mark.parametrize("variant", ["two_stage", "detr"])
def test_attention_is_that_of_pytorch_s_module_in_each_layer(variant, scenes):
    model = tiny.model(tiny.VARIANTS[variant])
    model.class_names = ["a", "b", "c"]
    named, file = NamedModel("m", model, MAPPER), str(scenes / "fog/0001.png")
    features, space = named.inspect(file).features, model.adapters["space"]
    queries = torch.cat((space.query, space.describe(features)), dim=1)
    for layer, (block, tokens) in enumerate(zip(space.blocks, features.encoder, strict=True)):
        reference = torch.nn.MultiheadAttention(64, 2, batch_first=True)
        reference.load_state_dict(block.attention.state_dict())
        _, expected = reference(queries[:, layer, None], tokens + features.encoder_position, tokens)
        torch.testing.assert_close(space.attention(features)[:, layer], expected[:, 0])
    titles = [panel.title.partition(":")[0] for panel in attention_figure(named, file).panels]
    assert titles == ["image", "space query, layer 1", "space query, layer 2", "instance query"]
    assert model.training


@pytest.mark.parametrize(("token", "centre"), [(2 * 16 + 5, (20, 44)), (8 * 16 + 1 * 8 + 3, (24, 56))])
def test_a_token_s_attention_lies_over_its_place_in_a_padded_image(token, centre):
    grid = TokenGrid([torch.zeros(1, 1, 8, 16), torch.zeros(1, 1, 4, 8)], [(48, 96)], (64, 128))
    density = attention_map(torch.eye(8 * 16 + 4 * 8)[token], grid, (96, 192))
    place = [np.average(axis + 0.5, weights=density) for axis in np.indices(density.shape)]
    assert place == pytest.approx(2 * np.array(centre), abs=0.01)
    assert density.mean() == pytest.approx(1)


def test_separability_is_chance_when_only_images_differ_and_high_when_domains_do():
    random = np.random.default_rng(0)
    # Folds over tokens would recognise each image, and score nearly 100% here.
    source, target = random.normal(size=(2, 30, 1, 64)) + 0.1 * random.normal(size=(2, 30, 16, 64))
    alike = separability(source, target)
    assert abs(alike.accuracy - 0.5) < 2.5 * alike.error < 0.2
    assert separability(source, target + 1).accuracy > 0.95
    assert separability(np.ones((20, 4, 8)), np.ones((4, 4, 8))).accuracy == pytest.approx(0.5, abs=0.2)


def test_a_batch_shows_its_padding_and_its_boxes_in_place():
    box = torch.tensor([[10.0, 5, 40, 30]])
    labels = {"gt_boxes": Boxes(box), "gt_classes": torch.tensor([1])}
    small = {"image": torch.zeros(3, 40, 50, dtype=torch.uint8), "instances": Instances((40, 50), **labels)}
    pseudo = Instances((48, 64), **labels, scores=torch.tensor([0.7]), doubtful=torch.tensor([True]))
    target = {"image": torch.zeros(3, 48, 64, dtype=torch.uint8), "is_target": True, "pseudo_labels": pseudo}
    batch = [small, tiny.source_image(size=(48, 64)), target]
    first, _, last = batch_figure("", batch, ["a", "b", "c"], [123.675, 116.28, 103.53]).panels
    expected = box[0].numpy() * panel_scale(48, 64)
    np.testing.assert_allclose(painted(first.picture, nth_colour(1)), expected, atol=2)
    np.testing.assert_allclose(painted(last.picture, (1, 1, 1)), expected, atol=2)
    assert first.picture.getpixel((-1, -1)) == (124, 116, 104)
    assert last.title == "target: 0 pseudo-labelled, 1 doubtful (white)"


def test_the_images_with_most_unshared_boxes_come_first_and_are_counted_by_name(scenes):
    files = sorted(map(str, (scenes / "fog").iterdir()))[:3]
    left, right = [10.0, 10, 50, 50], [100.0, 10, 150, 50]

    class Fixed(Comparison):
        def _detect(self, record):
            other = {files[0]: ([left], ["CAR"]), files[1]: ([right], ["car"]), files[2]: ([], [])}
            return [
                NamedBoxes(np.array(boxes).reshape(-1, 4), names, np.ones(len(names)))
                for boxes, names in (([left], ["car"]), other[record["file_name"]])
            ]

    model = tiny.model()
    model.class_names = ["bus", "car", "CAR"]
    comparison = Fixed([NamedModel(name, model, MAPPER) for name in "AB"], ["Car"])
    records = [{"file_name": file, "annotations": [{"bbox": left, "category_id": 0, "iscrowd": 0}]} for file in files]
    figures = comparison.most_different(records, 2)
    assert [figure.name for figure in figures] == ["0002.png", "0003.png"]
    truth, *panels = figures[0].panels
    assert [panel.title for panel in panels] == ["A: 1 of 1 found, 0 false", "B: 0 of 1 found, 1 false"]
    np.testing.assert_allclose(painted(truth.picture, nth_colour(1)), np.array(left) * panel_scale(128, 224), atol=2)


@pytest.mark.parametrize(("flags", "false"), [({}, 0), ({"difficult": 1}, 1)])
def test_a_box_inside_a_crowd_is_excused_but_not_one_inside_a_difficult_object(flags, false):
    annotation = {"bbox": [0, 0, 100, 100], "category_id": 0, "iscrowd": 1} | flags
    truth = NamedBoxes.from_annotations([annotation], ["car"])
    assert NamedBoxes(np.array([[10.0, 10, 30, 30]]), ["car"], np.ones(1)).match(truth) == (0, false)
    assert truth.captions() == ["car (difficult)" if flags else "car (crowd)"]


def test_a_class_has_one_colour_whatever_its_number():
    colours = class_colours(["car", "person"], ["Person", "bus", "car"])
    assert colours["person"] == colours["Person"] == nth_colour(1) and colours["bus"] == nth_colour(2)
    assert len({nth_colour(index) for index in range(20)}) == 20


def test_labels_stay_inside_and_never_cover_each_other():
    image, box = np.full((100, 200, 3), 255, np.uint8), [190.0, 10, 199, 60]

    def dark(count):
        picture = draw_labelled(image, np.array([box] * count), ["bicycle"] * count, [nth_colour(1)] * count, 1)
        return np.asarray(picture).max(axis=-1) < 80

    assert dark(1).any(axis=0).sum() > 35
    assert dark(2).sum() == pytest.approx(2 * dark(1).sum(), rel=0.15)
    assert dark(9).sum() == pytest.approx(dark(2).sum(), rel=0.05)


@pytest.mark.filterwarnings("error")
def test_any_text_is_drawn_as_text():
    names = [r"$\frac$", "a$b$", "ab", "<b>&'\"", "машина", "車", "人", "\udce9\n"]
    image, box = np.zeros((60, 200, 3), np.uint8), np.array([[5.0, 5, 150, 55]])
    pictures = [draw_labelled(image, box, [name], [nth_colour(0)], 1) for name in names]
    sheets = [Figure("", [Panel(name, Image.fromarray(image))]).to_image() for name in names]
    assert len({picture.tobytes() for picture in pictures + sheets}) == 2 * len(names)
    assert legible("машина")[0] == "машина" and legible("a\U0010ffff")[0] == r"a\U0010ffff"
