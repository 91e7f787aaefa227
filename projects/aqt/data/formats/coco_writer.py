"""Writing a labelled set as clean COCO JSON."""

import json
import os
from pathlib import Path

from aqt.data.labelled import LabelledSet
from aqt.runtime.atomic import write_atomically


def write_coco(dataset: LabelledSet, path: Path, image_folder: Path) -> None:
    """Write a dataset to `path`, with file names relative to `image_folder`, which the file records.

    Ids count from 1, since pycocotools takes 0 for "unmatched". A difficult object is a crowd region to other
    tools, and has "difficult": 1 as well.
    """
    images: list[dict] = []
    annotations: list[dict] = []
    for image_id, record in enumerate(dataset.records, 1):
        name = Path(os.path.relpath(record["file_name"], image_folder)).as_posix()
        images.append({"id": image_id, "file_name": name, "width": record["width"], "height": record["height"]})
        for box in record["annotations"]:
            x1, y1, x2, y2 = box["bbox"]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": box["category_id"] + 1,
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "area": box.get("area", (x2 - x1) * (y2 - y1)),
                    "iscrowd": box["iscrowd"],
                }
            )
            if box.get("difficult"):
                annotations[-1]["difficult"] = 1
    coco = {
        "info": {
            "protocol": dataset.protocol,
            "image_folder": Path(os.path.relpath(image_folder, path.parent)).as_posix(),
        },
        "categories": [{"id": number, "name": name} for number, name in enumerate(dataset.class_names, 1)],
        "images": images,
        "annotations": annotations,
    }
    write_atomically(path, json.dumps(coco, separators=(",", ":")))
