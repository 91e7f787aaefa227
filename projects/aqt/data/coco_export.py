"""Writing a labelled set as clean COCO JSON."""

import json
import os
from pathlib import Path

from aqt.data.atomic import write_atomically
from aqt.data.labelled import LabelledSet


def write_coco(dataset: LabelledSet, path: Path, image_folder: Path) -> None:
    """File names are relative to `image_folder`. Ids count from 1: pycocotools takes 0 for "unmatched"."""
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
    coco = {
        "info": {"protocol": dataset.protocol},
        "categories": [{"id": number, "name": name} for number, name in enumerate(dataset.class_names, 1)],
        "images": images,
        "annotations": annotations,
    }
    write_atomically(path, json.dumps(coco, separators=(",", ":")))
