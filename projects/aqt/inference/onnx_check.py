"""Checks that an exported graph computes in ONNX Runtime what its detector computes in PyTorch.

Shapes: B images, N detections.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnxruntime
import torch
from detectron2.structures import Instances

from aqt.inference.onnx_resize import resize_graph
from aqt.inference.predictor import Predictor
from aqt.runtime.errors import InputError

# (B, H, W), none as traced: portrait, a panorama that meets the limit on the long side, and a tiny strip.
CHECKED_SHAPES = ((3, 233, 171), (1, 415, 2231), (1, 3, 97))
ATTEMPTS = 3
GREY_LEVELS = 2  # Another processor may round a filter's weight the other way, in each of the two passes.
SCORE_TOLERANCE = 1e-3  # of the image's best score
BOX_TOLERANCE = 1e-3  # of the image's sides


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """Load a serialised graph into ONNX Runtime, on the CPU and with as many threads as PyTorch has."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # Errors are raised, so they need no log.
    with _reporting_failure():
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise InputError(f"ONNX Runtime cannot run the export: {error}") from None


def check_graph(graph: bytes, predictor: Predictor) -> None:
    """Run the graph and the predictor on generated images, and raise an `InputError` if their detections differ."""
    session, random = open_session(graph), np.random.default_rng(0)
    # With no limit on the long side, the strip would grow to tens of megapixels.
    is_bounded = all(np.isfinite(getattr(step, "max_size", 0)) for step in predictor.mapper.augmentations.augs)
    for shape in CHECKED_SHAPES if is_bounded else CHECKED_SHAPES[:-1]:
        # Proposals that nearly tie for the last query can change a whole image. That is rare, and a fault is not.
        for _ in range(ATTEMPTS):
            found = difference(session, predictor, random_images(shape, random))
            if not found:
                break
        else:
            raise InputError(f"The export differs from PyTorch on images of {[*shape, 3]}: {found}.")


def random_images(shape: tuple[int, int, int], random: np.random.Generator) -> np.ndarray:
    """Images of this (B, H, W), as uint8 [B, H, W, 3], with large patches of colour and fine noise."""
    batch, height, width = shape
    patches = random.integers(0, 192, (batch, 9, 9, 3), dtype=np.uint8)
    images = patches[:, np.arange(height)[:, None] * 9 // height, np.arange(width) * 9 // width]
    return images + random.integers(0, 64, images.shape, dtype=np.uint8)


def difference(session: onnxruntime.InferenceSession, predictor: Predictor, images: np.ndarray) -> str:
    """Name what differs between ONNX Runtime and PyTorch on uint8 [B, H, W, 3] `images`, or return an empty text."""
    samples = [predictor.prepare(image) for image in images]
    resize = open_session(resize_graph(predictor.mapper).SerializeToString())
    outputs_by_key = {"image": "resized"} | {key: f"{key}/resized" for key in predictor.mapper.other_sizes}
    for key, resized in zip(outputs_by_key, resize.run(list(outputs_by_key.values()), {"images": images}), strict=True):
        for sample, pixels in zip(samples, torch.from_numpy(resized), strict=True):
            if pixels.shape != sample[key].shape or (pixels.int() - sample[key]).abs().max() > GREY_LEVELS:
                return "the resized pixels"
            sample[key] = pixels  # On equal pixels, the detections can be held to a tight tolerance.
    with _reporting_failure():
        outputs = session.run(None, {"images": images})
    if any(len(output) != len(images) for output in outputs):
        return "the number of images"
    for expected, boxes, scores, classes in zip(predictor.detect(samples), *outputs, strict=True):
        found = compare_detections(expected, boxes, scores, classes)
        if found:
            return found
    return ""


def compare_detections(expected: Instances, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray) -> str:
    """Name what differs between `expected` and one image's `boxes` [N, 4], `scores` [N] and `classes` [N].

    It is "" if nothing does. Scores that tie may come in any order.
    """
    true_scores = expected.scores.numpy()
    if scores.shape != true_scores.shape:
        return "the number of detections"
    tolerance = SCORE_TOLERANCE * true_scores[0]
    if not (np.abs(scores - true_scores) <= tolerance).all():
        return "the scores"
    distances = np.abs(boxes[:, None] - expected.pred_boxes.tensor.numpy()) / np.tile(expected.image_size[::-1], 2)
    same = (  # [N found, N expected]
        (distances <= BOX_TOLERANCE).all(axis=-1)
        & (classes[:, None] == expected.pred_classes.numpy())
        & (np.abs(scores[:, None] - true_scores) <= tolerance)
    )
    # What ties with the last may give way to a pair that just missed the list. Some must match all the same.
    may_be_absent = true_scores <= true_scores[-1] + tolerance
    matched = same.any(axis=0)
    return "" if matched.any() and (matched | may_be_absent).all() else "the boxes or classes"
