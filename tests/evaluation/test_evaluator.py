import json
import logging
import multiprocessing
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
import torch
from detectron2.evaluation.pascal_voc_evaluation import voc_eval
from detectron2.structures import Boxes, BoxMode, Instances
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from aqt.data.formats.coco_writer import write_coco
from aqt.data.labelled import LabelledSet
from aqt.evaluation import AP50Evaluator
from aqt.runtime.errors import InputError

BOX = [10, 10, 30, 30]


def labelled(class_names, images, **fields):
    """Each image is a list of (box, class index, is crowd)."""
    records = [
        {
            "file_name": f"{number}.jpg",
            "width": 200,
            "height": 200,
            "image_id": number,
            "annotations": [
                {"bbox": list(box), "bbox_mode": BoxMode.XYXY_ABS, "category_id": index, "iscrowd": crowd}
                for box, index, crowd in boxes
            ],
        }
        for number, boxes in enumerate(images, 1)
    ]
    return LabelledSet("toy", class_names, records, "toy protocol", **fields)


def score(evaluator, predictions):
    """`predictions` maps an image's id to its list of (box, class index, score)."""
    evaluator.reset()
    for image_id, found in predictions.items():
        instances = Instances(
            (200, 200),
            pred_boxes=Boxes(torch.tensor([box for box, _, _ in found])),
            pred_classes=torch.tensor([index for _, index, _ in found]),
            scores=torch.tensor([value for _, _, value in found]),
        )
        evaluator.process([{"image_id": image_id}], [{"instances": instances}])
    return evaluator.evaluate()


def random_case(seed, images):
    """Coarse boxes and scores, so that ties and overlaps exactly at a threshold are common."""
    draw = np.random.default_rng(seed)

    def box():
        corner = draw.integers(0, 6, 2) * 2
        return np.concatenate([corner, corner + draw.integers(2, 8, 2) * 2]).tolist()

    def some(count, last):
        return [(box(), int(draw.integers(2)), last()) for _ in range(count)]

    labels = [some(draw.integers(12), lambda: int(draw.random() < 0.2)) for _ in range(images)]
    counts = [300, *draw.integers(0, 30, images - 1)]  # the first is past the limit of 100 a class
    found = {n: some(count, lambda: int(draw.integers(32)) / 32) for n, count in enumerate(counts, 1)}
    return labelled(["car", "bus"], labels), found


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_pycocotools(tmp_path, seed):
    dataset, predictions = random_case(seed, 30)
    write_coco(dataset, tmp_path / "labels.json", tmp_path)
    truth = COCO(tmp_path / "labels.json")
    results = [
        {"image_id": image_id, "category_id": index + 1, "bbox": [x, y, x2 - x, y2 - y], "score": value}
        for image_id, found in predictions.items()
        for (x, y, x2, y2), index, value in found
    ]
    reference = COCOeval(truth, truth.loadRes(results), "bbox")
    reference.evaluate()
    reference.accumulate()
    precision = 100 * reference.eval["precision"][..., 0, -1]  # [IoU, recall, class]
    expected = {
        "AP50": precision[0].mean(),
        "AP50-car": precision[0, :, 0].mean(),
        "AP50-bus": precision[0, :, 1].mean(),
        "AP": precision.mean(),
        "AP75": precision[5].mean(),
    }
    assert expected["AP75"] > 0
    assert score(AP50Evaluator(dataset), predictions)["bbox"] == pytest.approx(expected, abs=1e-9)


def test_a_perfect_detector_scores_100_in_a_crowd():
    boxes = [[x, 0, x + 1, 9] for x in range(150)]
    evaluator = AP50Evaluator(labelled(["car"], [[(box, 0, 0) for box in boxes]]))
    assert score(evaluator, {1: [(box, 0, 0.9) for box in boxes]})["bbox"]["AP50"] == 100


def test_classes_are_matched_by_name_and_reported(tmp_path):
    dataset = labelled(["car", "bus", "dog", "train"], [[(BOX, n, 0) for n in (0, 2, 3)]], unscored=("train",))
    evaluator = AP50Evaluator(dataset, ["train", "cat", "BUS", "Car"], str(tmp_path / "new"))
    result = score(evaluator, {1: [([0, 0, 5, 5], 1, 0.9), (BOX, 3, 0.5)]})
    assert result == {"bbox": {"AP50": 100, "AP50-car": 100, "AP": 100, "AP75": 100}}
    saved = json.loads((tmp_path / "new/results.json").read_text())
    assert (saved["bbox"], saved["classes"], saved["protocol"]) == (
        result["bbox"],
        {"car": 1},
        "toy protocol",
    )
    assert set(saved["not_averaged"]) == {"bus", "dog", "train", "cat"}


def test_the_curves_are_saved_beside_the_scores(tmp_path):
    other = [200, 200, 240, 240]
    evaluator = AP50Evaluator(labelled(["car"], [[(BOX, 0, 0), (other, 0, 0)]]), output_dir=str(tmp_path))
    result = score(evaluator, {1: [(BOX, 0, 0.9), ([0, 0, 1, 1], 0, 0.8), (other, 0, 0.7)]})
    curves = json.loads((tmp_path / "precision_recall.json").read_text())
    assert curves["recall"] == [level / 100 for level in range(101)]
    assert curves["precision"] == {"car": [1] * 51 + [0.66667] * 50}
    assert 100 * np.mean(curves["precision"]["car"]) == pytest.approx(result["bbox"]["AP50"], abs=1e-3)


@pytest.mark.parametrize("predictions", [{}, {1: []}])
def test_no_predictions_score_zero(predictions):
    result = score(AP50Evaluator(labelled(["car"], [[(BOX, 0, 0)]])), predictions)
    assert result == {"bbox": {"AP50": 0, "AP50-car": 0, "AP": 0, "AP75": 0}}


def test_mistakes():
    dataset = labelled(["car", "bus"], [[(BOX, 0, 0)]])
    with pytest.raises(InputError, match="no class in common"):
        AP50Evaluator(dataset, ["dog"])
    with pytest.raises(InputError, match="no boxes to score"):
        AP50Evaluator(dataset, ["bus"])
    with pytest.raises(InputError, match="no image with the id 2"):
        score(AP50Evaluator(dataset), {2: []})
    with pytest.raises(InputError, match="classes beyond"):
        score(AP50Evaluator(dataset), {1: [(BOX, 2, 0.5)]})


def test_the_papers_row_needs_the_papers_protocol(caplog):
    names = ["person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"]
    foggy = labelled(names, [[(BOX, n % 8, 0)] for n in range(500)], benchmark="foggy_cityscapes_val")
    caplog.set_level(logging.INFO, "aqt.evaluation")
    logger = logging.getLogger("aqt.evaluation.evaluator")

    def table(dataset, class_names):
        caplog.clear()
        logger.addHandler(caplog.handler)  # a trainer's logger set-up stops propagation
        score(AP50Evaluator(dataset, class_names), {record["image_id"]: [] for record in dataset.records})
        logger.removeHandler(caplog.handler)
        assert "AP50 0.0 on toy" in caplog.text
        return caplog.text

    assert "|paper:AQT|47.1|49.3|52.3|64.4|" in table(foggy, names[::-1]).replace(" ", "")
    assert "paper:" not in table(foggy, names[:7])
    assert "paper:" not in table(replace(foggy, records=foggy.records[:499]), names)
    assert "paper:" not in table(replace(foggy, benchmark=""), names)


def test_three_processes_on_two_images_equal_one(tmp_path):
    dataset, predictions = random_case(0, 2)
    context = multiprocessing.get_context("fork")  # spawning would import torch three times
    results = context.Queue()

    def work(rank):
        torch.set_num_threads(1)
        torch.distributed.init_process_group(
            "gloo", f"file://{tmp_path}/store", timedelta(seconds=60), world_size=3, rank=rank
        )
        share = {image_id: found for image_id, found in predictions.items() if image_id == 3 - rank}
        results.put((rank, score(AP50Evaluator(dataset), share)))
        torch.distributed.barrier()

    processes = [context.Process(target=work, args=(rank,), daemon=True) for rank in range(3)]
    for process in processes:
        process.start()
    by_rank = dict(results.get(timeout=60) for _ in processes)
    for process in processes:
        process.join()
    assert by_rank == {0: score(AP50Evaluator(dataset), predictions), 1: {}, 2: {}}


def with_difficult(images):
    """A set of cars, in which every box that is marked as a crowd is a difficult object."""
    dataset = labelled(["car"], images)
    for record in dataset.records:
        for box in record["annotations"]:
            box["difficult"] = box["iscrowd"]
    return dataset


@pytest.mark.parametrize(
    ("found", "ap50"),
    [
        ([[100, 100, 180, 180]] * 2, 100),  # any number of detections of the difficult object
        ([[110, 110, 130, 130]], 50),  # a small box inside it, which a crowd region would excuse
    ],
)
def test_a_difficult_object_excuses_only_detections_of_itself(found, ap50):
    dataset = with_difficult([[(BOX, 0, 0), ([100, 100, 180, 180], 0, 1)]])
    predictions = {1: [*((box, 0, 0.9) for box in found), (BOX, 0, 0.5)]}
    assert score(AP50Evaluator(dataset), predictions)["bbox"]["AP50"] == pytest.approx(ap50)


def test_a_detection_goes_to_the_label_that_it_overlaps_most_even_if_that_is_difficult():
    beside = [12, 10, 32, 30]
    evaluator = AP50Evaluator(with_difficult([[(BOX, 0, 0), (beside, 0, 1)], [(BOX, 0, 0)]]))
    assert score(evaluator, {1: [(beside, 0, 0.9)]})["bbox"]["AP50"] == 0
    # A second detection of the ordinary box is false, although it overlaps the difficult one enough.
    twice = {1: [(BOX, 0, 0.9), (BOX, 0, 0.8)], 2: [(BOX, 0, 0.7)]}
    assert score(evaluator, twice)["bbox"]["AP50"] == pytest.approx(100 * (51 + 50 * 2 / 3) / 101)


def test_difficult_objects_agree_with_detectron2_s_voc_evaluation(tmp_path):
    draw = np.random.default_rng(0)
    objects = [[50 * column, 0, 50 * column + 40, 40] for column in range(4)]
    labels = [[(box, 0, int(draw.random() < 0.4)) for box in objects] for _ in range(10)]
    predictions, lines = {}, []
    for number, boxes in enumerate(labels, 1):
        corners = np.repeat(objects, 3, axis=0) + draw.uniform(0, 14, (12, 4)) * [1, 1, -1, -1]
        predictions[number] = [(box, 0, draw.random()) for box in corners.tolist()]
        # The devkit counts the last row and column, so its boxes start one pixel later.
        lines += [f"{number} {value} {x + 1} {y + 1} {x2} {y2}" for (x, y, x2, y2), _, value in predictions[number]]
        xml = "".join(
            f"<object><name>car</name><pose/><truncated>0</truncated><difficult>{difficult}</difficult><bndbox>"
            f"<xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for (x, y, x2, y2), _, difficult in boxes
        )
        (tmp_path / f"{number}.xml").write_text(f"<annotation>{xml}</annotation>")
    (tmp_path / "car.txt").write_text("\n".join(lines))
    (tmp_path / "val.txt").write_text("\n".join(map(str, predictions)))
    recall, precision, _ = voc_eval(*(str(tmp_path / name) for name in ("{}.txt", "{}.xml", "val.txt")), "car")
    expected = np.mean([precision[recall >= level].max(initial=0) for level in np.linspace(0, 1, 101)])
    assert score(AP50Evaluator(with_difficult(labels)), predictions)["bbox"]["AP50"] == pytest.approx(100 * expected)
