"""The daytime images of BDD100k, from any of its three forms of labels."""

from io import TextIOWrapper
from pathlib import Path

from tqdm import tqdm

from aqt.data.atomic import write_atomically
from aqt.data.benchmarks.download import STREET_CLASSES, Download
from aqt.data.benchmarks.json_stream import stream_list
from aqt.data.benchmarks.preparation import map_files, save_split
from aqt.data.images import find_files
from aqt.data.readers.labels import Box, ImageLabels, Labels, numbers, read_json, reading, text_lines
from aqt.errors import InputError

LABEL_FORMS = {
    "2018": "labels/bdd100k_labels_images_{split}.json",
    "2020": "labels/det_20/det_{split}.json",
    "per-image": "labels/100k/{split}",
}
BDD100K = Download(
    "bdd100k",
    "the 100K images and the detection labels from https://bdd-data.berkeley.edu/",
    (
        "images/100k/{train,val}/<name>.jpg",
        "and one of",
        "labels/bdd100k_labels_images_{train,val}.json",
        "labels/det_20/det_{train,val}.json",
        "labels/100k/{train,val}/<name>.json",
    ),
)
_CLASS_OF_CATEGORY = {name: name for name in STREET_CLASSES} | {
    "pedestrian": "person",
    "motor": "motorcycle",
    "bike": "bicycle",
}


def prepare_bdd100k(labels: str | None = None) -> None:
    """Write the boxes and the list of daytime images of each split that has labels of the form `labels`."""
    form = labels or _only_form()
    paths = _label_paths(form)
    if not paths:
        raise BDD100K.missing(f"There are no {form} labels in {BDD100K.folder}")
    folders = {split: BDD100K.require(_image_folder(split)) for split in paths}
    for split, path in paths.items():
        name = f"bdd100k_daytime_{split}"
        frames = _read_files(path, name) if path.is_dir() else _read_list(path, name)
        images = sorted(filter(None, frames), key=lambda image: image.file_name)
        protocol = f"daytime images, {form} labels"
        dataset = save_split(BDD100K, name, Labels(list(STREET_CLASSES), images, [folders[split]], protocol))
        names = (Path(record["file_name"]).relative_to(BDD100K.folder) for record in dataset.records)
        write_atomically(_image_list(split), "".join(f"{name.as_posix()}\n" for name in names))
    for split in {"train", "val"} - set(paths):
        print(f"bdd100k_daytime_{split} was not prepared: there is no {LABEL_FORMS[form].format(split=split)}")


def daytime_images(split: str) -> list[Path]:
    """From the list that preparation wrote, so that no label file is opened."""
    lines = text_lines(BDD100K.require(_image_list(split)))
    return [BDD100K.require(BDD100K.folder / line) for _, line in lines]


def _image_list(split: str) -> Path:
    return BDD100K.prepared(f"bdd100k_daytime_{split}_images.txt")


def _image_folder(split: str) -> Path:
    return BDD100K.folder / "images" / "100k" / split


def _label_paths(form: str) -> dict[str, Path]:
    paths = {split: BDD100K.folder / LABEL_FORMS[form].format(split=split) for split in ("train", "val")}
    return {split: path for split, path in paths.items() if path.exists()}


def _only_form() -> str:
    forms = [form for form in LABEL_FORMS if _label_paths(form)]
    if not forms:
        raise BDD100K.missing(f"There are no labels in {BDD100K.folder}")
    if len(forms) > 1:
        choices = " or ".join(f"--labels {form}" for form in forms)
        raise InputError(f"{BDD100K.folder} has several forms of labels, whose boxes may differ: pass {choices}")
    return forms[0]


def _read_list(path: Path, title: str) -> list[ImageLabels | None]:
    frames = []
    with (
        reading(path),
        path.open("rb") as file,
        TextIOWrapper(file, encoding="utf-8-sig") as text,
        tqdm(desc=title, total=path.stat().st_size, unit="B", unit_scale=True) as progress,
    ):
        for index, frame in enumerate(stream_list(text)):
            frames.append(_daytime_labels(frame, f"{path}, entry {index}"))
            progress.update(file.tell() - progress.n)
    return frames


def _read_files(folder: Path, title: str) -> list[ImageLabels | None]:
    return map_files(_read_file, find_files(folder, (".json",)), title)


def _read_file(path: Path) -> ImageLabels | None:
    return _daytime_labels(read_json(path), str(path))


def _daytime_labels(frame: dict, origin: str) -> ImageLabels | None:
    with reading(origin):
        if (frame.get("attributes") or {}).get("timeofday") != "daytime":
            return None
        objects = frame["frames"][0]["objects"] if "frames" in frame else frame.get("labels")
        boxes = [
            Box(name, numbers([label["box2d"][key] for key in ("x1", "y1", "x2", "y2")], "box2d"))
            for label in objects or ()
            if (name := _CLASS_OF_CATEGORY.get(label["category"])) and label.get("box2d")
        ]
        return ImageLabels(origin, frame["name"].removesuffix(".jpg") + ".jpg", boxes)
