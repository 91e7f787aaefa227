"""Trust, thresholds and verdicts, on made-up detectors whose quality is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from aqt.crosscheck.contenders import Contender, Sets
from aqt.crosscheck.estimating import estimate_differences
from aqt.crosscheck.expected import expected_ap50
from aqt.crosscheck.images import ImageSet
from aqt.crosscheck.measuring import measure_differences
from aqt.crosscheck.scoring import match_set, rank_by_class
from aqt.crosscheck.thresholds import choose_thresholds
from aqt.crosscheck.trust import choose_shares
from aqt.crosscheck.verdict import Comparison, Verdict
from aqt.detectors import Detections
from aqt.evaluation.average_precision import precision_curves

CLASSES = ["car", "pallet"]
OBJECTS = torch.tensor([[0.1 * place, 0, 0.1 * place + 0.08, 0.3] for place in range(10)])
LABELS = [{"bbox": box, "category_id": place % 2, "iscrowd": 0} for place, box in enumerate(OBJECTS.tolist())]


def images(count=64):
    return ImageSet("", [{"width": 1, "height": 1, "annotations": LABELS}] * count)


def found(recall, count, random, level):
    """Objects score about `level`, and false boxes about half of it."""
    detections = []
    for _ in range(count):
        right = (random.random(10) < recall) * random.normal(level, 0.08 * level, 10)
        scores = torch.tensor([*right, *random.normal(level / 2, 0.08 * level, 10)]).float().clamp(0, 1)
        corners = torch.cat((OBJECTS, OBJECTS + torch.tensor([0, 0.5, 0, 0.5]))) * (scores > 0)[:, None]
        detections.append(Detections(corners[None], scores[None], (torch.arange(20) % 2)[None]))
    return detections


def detector(on_source, on_target, *, family=int, known=(True, True), count=64, level=0.8, seed=0):
    random = np.random.default_rng(seed)
    sets = Sets(*(found(recall, count, random, level) for recall in (on_source, on_target, on_target)))
    return Contender("it", sets, list(known), 0.4, frozenset({family}))


def pretrained(on_source=0.7, on_target=0.7, **options):
    return detector(on_source, on_target, family=str, seed=1, **options)


def test_its_ap50_is_evaluation_s():
    detections, records = detector(0.6, 0.6).found.val, images().records
    expected = 100 * precision_curves(match_set(detections, records), {0: 320, 1: 320})[:, 0].mean(axis=-1)
    assert [each.ap50() for each in rank_by_class(detections, records, 2)] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("trained", "partner", "least", "most"),
    [
        ((0.7, 0.6), (0.7, 0.6), 0.25, 0.5),  # of like strength
        ((0.9, 0.3), (0.7, 0.8), 1, 1),  # A simulator's detector falls silent on real images.
        ((0.3, 0.9), (0.7, 0.7), 1, 1),  # Being surer on the target earns nothing.
        ((0.8, 0.6), (0.1, 0.05), 0, 0),  # The partner does not know such images.
    ],
)
def test_trust_follows_the_evidence_and_a_class_that_the_partner_lacks_stays_whole(trained, partner, least, most):
    scores, corners = choose_shares(detector(*trained), pretrained(*partner, known=(True, False)), images())
    assert least <= scores[0] <= most and scores[1] == corners[1] == 0


def test_a_smaller_source_set_is_no_loss_of_confidence():
    def with_few_source_images(contender):
        return replace(contender, found=contender.found._replace(source=contender.found.source[:8]))

    timid, partner = map(with_few_source_images, (detector(1, 1, level=0.3), pretrained(1, 1, level=0.9)))
    assert expected_ap50(timid, images(8), partner).min() > 90


@pytest.mark.parametrize("count", [0, 1])
def test_with_too_few_labels_the_partner_is_trusted_and_there_is_no_verdict(count):
    trained, partner = detector(1, 1, count=count), pretrained(known=(True, False), count=count)
    assert choose_shares(trained, partner, images(count)) == ([1, 0], [1, 0])
    estimated = estimate_differences(partner, trained, images(count), CLASSES, partner)
    assert list(estimated.by_class) == ["car"] and "Label 30" in Comparison("it", estimated, None).sentence()


@pytest.mark.parametrize("level", [0.3, 0.9])
def test_a_threshold_parts_true_boxes_from_false_ones(level):
    thresholds = choose_thresholds(detector(0.8, 0.8, level=level), images())
    assert all(0.65 * level < threshold < 0.85 * level for threshold in thresholds)


def test_without_labels_the_thresholds_are_the_default():
    assert choose_thresholds(detector(1, 1, count=0), images(0)) == [0.4, 0.4]


@pytest.mark.parametrize(
    ("after", "answer"),
    [((0.8, 0.8), "better"), ((0.4, 0.4), "worse"), ((0.61, 0.61), "cannot tell"), ((0.7, 0.2), "worse")],
)
def test_a_verdict_without_labels(after, answer):
    estimated = estimate_differences(detector(0.6, 0.6), detector(*after), images(), CLASSES, pretrained())
    assert estimated.mean.answer == answer


def test_a_referee_does_not_judge_its_own_family():
    referee = pretrained()
    copy, rival = pretrained(), detector(0.7, 0.7)  # By the referee's boxes, its copy would lead by 30 points.
    assert estimate_differences(rival, copy, images(), CLASSES, referee).mean.answer == "cannot tell"


def test_an_interval_holds_the_true_change_and_a_verdict_survives_its_file(tmp_path):
    measured = measure_differences(detector(0.5, 0.5), detector(0.8, 0.8, seed=1), images(), CLASSES)
    assert measured.mean.answer == "better" and 20 < measured.mean.low < 30 < measured.mean.high < 40
    alike = measure_differences(detector(0.5, 0.5), detector(0.5, 0.5, level=0.6), images(), CLASSES)
    assert alike.mean.answer == "cannot tell"
    verdict = Verdict([Comparison("it", alike, measured), Comparison("it", alike, None)], {"car": 0.3})
    verdict.save(tmp_path)
    assert Verdict.load(tmp_path) == verdict
