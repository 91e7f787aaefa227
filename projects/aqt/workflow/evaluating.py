"""`aqt.evaluate`: scores a checkpoint on labelled images."""

from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from aqt.data.catalog import load_labelled
from aqt.evaluation import AP50Evaluator
from aqt.inference import Predictor
from aqt.runtime.destinations import check_empty
from aqt.runtime.logs import logging_to
from aqt.runtime.prefetch import THREADS, map_ahead
from aqt.workflow.arguments import AnyPath, optional_path_text, optional_text, path_text
from aqt.workflow.public import public_function
from aqt.workflow.results import Scores


@public_function
def evaluate(
    weights: AnyPath,
    *,
    data: AnyPath,
    images: AnyPath | None = None,
    output: AnyPath | None = None,
    device: str | None = None,
    precision: str = "auto",
) -> Scores:
    """Score a detector on labelled images, print the table of scores, and return them.

    Args:
        weights: a checkpoint that aqt saved, or transformers' DETR or Deformable DETR.
        data: labels in any format that aqt reads, or a registered name.
        images: the folder of the images, where the layout does not show it.
        output: a new or empty folder for results.json. By default nothing is written.
        device: "cpu" or "cuda". By default a GPU if there is one.
        precision: "auto", "float32", "bfloat16" or "float16".
    """
    labels, image_folder = path_text(data, "--data"), optional_path_text(images, "--images")
    output_folder = optional_path_text(output, "--output")
    if output_folder:
        check_empty(Path(output_folder))
    predictor = Predictor(path_text(weights, "--weights"), device=optional_text(device), precision=str(precision))
    with logging_to(None):
        dataset = load_labelled(labels, image_folder, split="val")
        evaluator = AP50Evaluator(dataset, predictor.class_names, output_folder)
        files = [record["file_name"] for record in dataset.records]
        with closing(map_ahead(predictor.prepare, files, THREADS, predictor.batch_size)) as samples:
            detections = predictor.detect(samples)
            for record, instances in zip(tqdm(dataset.records, unit=" images"), detections, strict=True):
                evaluator.process([record], [{"instances": instances}])
        return Scores.from_results(evaluator.evaluate())
