"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with shapes in percent of the image's size."""

from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from aqt.data.formats.labels import Box, ImageLabels, Labels, Request, checked_name, classes_in, numbers
from aqt.data.formats.layout import image_folders_near
from aqt.data.formats.locate import is_image_name
from aqt.data.formats.shapes import ellipse_box, polygon_box, rotated_box
from aqt.data.formats.splits import split_left_to_images
from aqt.data.formats.summary import Summary
from aqt.runtime.text_files import reading

_CLASS_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")


def is_label_studio(document: object) -> bool:
    """Whether parsed JSON is a list of Label Studio tasks."""
    if not isinstance(document, list) or not document or not isinstance(document[0], dict):
        return False
    return isinstance(document[0].get("data"), dict) or any(
        isinstance(task, dict) and "annotation_id" in task and "annotator" in task for task in document
    )


def read_label_studio(path: Path, tasks: list[dict], request: Request) -> Labels:
    """Read the parsed `tasks` of the Label Studio export at `path`. A task that nobody has labelled is left out."""
    images = []
    for index, task in enumerate(tasks):
        origin = f"{path}, task {index}"
        with reading(origin):
            regions = _regions(task, origin, request.summary) if "data" in task else _flat_regions(task)
            if regions is None:
                request.summary.count("tasks were skipped or never labelled, and are left out", origin)
            else:
                boxes = _boxes(regions, origin, request.summary)
                images.append(ImageLabels(origin, _image_name(task.get("data", task)), boxes))
    labels = request.labels(classes_in(images), images, image_folders_near(path), "Label Studio labels")
    labels.relative = True
    labels.exact_folders = [path.parent.parent]
    labels.split_by_images = split_left_to_images(path, request)
    return labels


def _image_name(data: dict) -> str:
    names = {}
    for key, address in data.items():
        if isinstance(address, str):
            parts = urlsplit(address)
            local_file = parse_qs(parts.query).get("d")  # /data/local-files/?d=images/1.jpg
            names[key] = local_file[0] if local_file else unquote(parts.path)
    if "image" in names:
        return names["image"]
    images = [name for name in names.values() if is_image_name(name)]
    if len(images) != 1:
        raise ValueError(f"a Label Studio task must name one image, not {len(images)}")
    return images[0]


def _regions(task: dict, origin: str, summary: Summary) -> list[dict] | None:
    """The regions of the task's annotation, each as one flat dict, or None if it has no annotation."""
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    if not submitted:
        return None
    if len(submitted) > 1:
        summary.count("tasks have several annotations; the ground truth, or else the latest, is read", origin)
    best = max(reversed(submitted), key=_precedence)
    # Where the shape and its class come from two tools, they are two results with the same id.
    regions: dict[object, dict] = {}
    for index, result in enumerate(best["result"]):
        if "value" in result:  # A relation has none.
            regions.setdefault(result.get("id", index), {}).update(result | result["value"])
    return list(regions.values())


def _precedence(annotation: dict) -> tuple[bool, str]:
    return bool(annotation.get("ground_truth")), annotation.get("updated_at") or ""


def _flat_regions(task: dict) -> list[dict] | None:
    """The regions of a JSON-MIN task, which has a list for each tool, or None if it has no annotation."""
    if not task.get("annotation_id"):
        return None
    lists = [value for value in task.values() if isinstance(value, list)]
    return [region for regions in lists for region in regions if isinstance(region, dict)]


def _boxes(regions: list[dict], origin: str, summary: Summary) -> list[Box]:
    boxes = []
    for region in regions:
        corners = _corners(region)
        names: list = next((region[key] for key in _CLASS_KEYS if region.get(key)), [])
        if corners is None:
            summary.count("regions that have no box, such as points and brush masks, are skipped", origin)
        elif not names:
            summary.count("regions without a class are skipped", origin)
        else:
            boxes += [Box(checked_name(name), corners) for name in names]
    return boxes


def _corners(region: dict) -> list[float] | None:
    """The region's box in fractions of the image's size, or None if it is no rectangle, polygon or ellipse."""
    if "points" in region:
        percentages = numbers([value for point in region["points"] for value in point], "points")
        return [value / 100 for value in polygon_box(percentages)]
    if "height" not in region and "radiusX" not in region:
        return None
    (degrees,) = numbers([region.get("rotation") or 0], "the rotation")
    # An angle is only right in pixels, whose sides are equal.
    size = [100.0, 100.0]
    if degrees:
        size = numbers([region["original_width"], region["original_height"]], "the size")
    if min(size) <= 0:
        raise ValueError("a rotated region needs original_width and original_height")
    keys = ("x", "y", "radiusX", "radiusY") if "radiusX" in region else ("x", "y", "width", "height")
    percentages = numbers([region[key] for key in keys], ", ".join(keys))
    x, y, across, down = (value * side / 100 for value, side in zip(percentages, size * 2, strict=True))
    if "radiusX" in region:
        corners = ellipse_box(x, y, across, down, degrees)
    else:
        corners = rotated_box([x, y, x + across, y + down], degrees, pivot=(x, y))
    return [value / side for value, side in zip(corners, size * 2, strict=True)]
