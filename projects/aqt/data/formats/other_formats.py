"""Recognising formats that aqt does not read, so that the message can name them and say what to export."""

from pathlib import Path
from xml.etree.ElementTree import Element

from aqt.data.formats.labels import is_number, row_fields
from aqt.data.formats.locate import is_image_name
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import first_line

_FORMAT_OF_SUFFIX = {
    ".jsonl": "JSON Lines, as in Hugging Face's metadata.jsonl",
    ".ndjson": "NDJSON, as from Labelbox or Ultralytics",
    ".manifest": "a SageMaker Ground Truth manifest",
    ".odgt": "CrowdHuman's ODGT",
    ".csv": "a CSV table",
    ".tsv": "a TSV table",
    ".xlsx": "an Excel table",
    ".parquet": "Parquet, as from Hugging Face",
    ".arrow": "Arrow, as from Hugging Face",
    ".tfrecord": "TFRecord",
    ".record": "TFRecord",
    ".mat": "MATLAB data",
    ".geojson": "GeoJSON",
    ".vott": "a VoTT project",
}
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
OTHER_SUFFIXES = (*_FORMAT_OF_SUFFIX, *_ARCHIVES)

# Keys that the top of a JSON file has, or its first entry.
_FORMAT_OF_KEYS = {
    ("asset", "regions"): "VoTT JSON",
    ("assets", "tags"): "VoTT JSON",
    ("_via_img_metadata",): "VGG Image Annotator (VIA) JSON",
    ("filename", "regions"): "VGG Image Annotator (VIA) JSON",
    ("image", "annotations"): "Create ML JSON",
    ("imagefilename",): "Create ML JSON",
    ("size", "objects"): "Supervisely JSON",
    ("classes", "tags"): "Supervisely JSON",
    ("imgHeight", "objects"): "Cityscapes polygons (datasets_prep/cityscapes.py prepares that benchmark)",
    ("name", "labels"): "Scalabel JSON (datasets_prep/bdd100k.py prepares BDD100k)",
    ("name", "frames"): "Scalabel JSON (datasets_prep/bdd100k.py prepares BDD100k)",
    ("items", "categories"): "Datumaro JSON",
    ("samples",): "a FiftyOne dataset",
    ("classes", "labels"): "FiftyOne's detection JSON",
    ("item", "annotations"): "V7 Darwin JSON",
    ("Labeled Data",): "Labelbox JSON",
    ("metadata", "instances"): "SuperAnnotate JSON",
    ("image_id", "bbox", "score"): "a detector's results in COCO's form, without images and classes",
    ("segments_info",): "COCO panoptic segments",
    ("image_id", "caption"): "COCO captions",
}


def unread_format(file: Path, description: str) -> InputError:
    """The error for a file in a format that was recognised as `description`."""
    return InputError(
        f"{file} looks like {description}, which aqt does not read; export the boxes as COCO JSON, YOLO or Pascal VOC"
    )


def refuse_other_suffix(file: Path) -> None:
    """Raise if the file's suffix alone shows that it is an archive, or a format that is not read."""
    suffix = file.suffix.lower()
    if suffix in _ARCHIVES:
        raise InputError(f"{file} is an archive; unpack it and give the folder")
    if suffix in _FORMAT_OF_SUFFIX:
        raise unread_format(file, _FORMAT_OF_SUFFIX[suffix])


def other_json_format(document: object) -> str:
    """The name of the format of parsed JSON, if it is a known one that is not read, or an empty string."""
    entries = [document]
    if isinstance(document, list):
        entries = document[:1]
    elif isinstance(document, dict):
        annotations = document.get("annotations")
        nested = annotations if isinstance(annotations, list) else list(document.values())
        entries += nested[:1]
    for entry in entries:
        for keys, description in _FORMAT_OF_KEYS.items():
            if isinstance(entry, dict) and all(key in entry for key in keys):
                return description
    return ""


def refuse_other_xml(file: Path, root: Element) -> None:
    """Raise if parsed XML is in a known format that is not read."""
    if root.tag == "sequence":
        raise unread_format(file, "UA-DETRAC XML")
    if root.tag == "dataset":
        raise unread_format(file, "dlib's imglab XML")
    if root.find("imagesize") is not None or root.find("object/polygon/pt") is not None:
        raise unread_format(file, "the XML of LabelMe's web tool")


def other_text_format(file: Path) -> str:
    """The name of the format of a text file, if it is a known one that is not read, or an empty string."""
    line = first_line(file)
    if line.startswith(("imagesource:", "gsd:")):
        return "DOTA labels"
    fields = row_fields(line)
    shape = "".join("n" if is_number(field) else "w" for field in fields)  # numbers and words
    if shape in ("nnnnnnnnw", "nnnnnnnnwn"):
        return "DOTA labels"
    if shape.startswith("nnw") and len(shape) >= 17:
        return "KITTI's tracking labels"
    in_pixels = "w" not in shape and any(abs(float(field)) > 2 for field in fields[1:6])
    if "," in line and in_pixels and len(fields) == 8:
        return "VisDrone labels"
    if "," in line and in_pixels and len(fields) in (9, 10):
        return "MOT tracking labels"
    if shape.endswith("wnnnn") and max(map(float, fields[-4:])) > 2:
        return "rows of a class name and a box in pixels, as from the Open Images toolkit"
    if len(fields) > 1 and is_image_name(fields[0]) and fields[1].count(",") == 4:
        return "YOLO Keras labels, with all images in one file"
    return ""
