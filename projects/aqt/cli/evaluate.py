"""Score a checkpoint on labelled images."""

import argparse

from .detector import add_detector_arguments, load_detector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_detector_arguments(parser)
    parser.add_argument("--data", required=True, help="COCO, YOLO or Pascal VOC labels, or a benchmark's name")
    parser.add_argument("--images", default="", metavar="DIR", help="where the layout does not show it")
    parser.add_argument("--output", metavar="DIR", help="a new or empty folder for results.json")


def run(arguments: argparse.Namespace) -> None:
    from pathlib import Path

    from tqdm import tqdm

    from aqt.data.catalog import load_labelled
    from aqt.evaluation import AP50Evaluator
    from aqt.runtime.destinations import check_empty
    from aqt.runtime.logs import logging_to
    from aqt.runtime.prefetch import THREADS, map_ahead

    folder = Path(arguments.output) if arguments.output else None
    if folder:
        check_empty(folder)
    predictor = load_detector(arguments)
    with logging_to(None):
        dataset = load_labelled(arguments.data, arguments.images, split="val")
        evaluator = AP50Evaluator(dataset, predictor.class_names, arguments.output)
        files = (record["file_name"] for record in dataset.records)
        samples = map_ahead(predictor.prepare, files, THREADS, predictor.batch_size)
        detections = predictor.detect(samples)
        for record, instances in zip(tqdm(dataset.records, unit=" images"), detections, strict=True):
            evaluator.process([record], [{"instances": instances}])
        evaluator.evaluate()
