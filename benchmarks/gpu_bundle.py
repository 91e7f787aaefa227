"""Packs what `python -m benchmarks.gpu` needs on a GPU host that has PyTorch, but no network and no Detectron2.

Copy the checkout with the bundle, and run there: PYTHONPATH=$PWD/build/gpu/packages python3 -m benchmarks.gpu
"""

import argparse
import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import safetensors.torch

from aqt.checkpoint import read_checkpoint
from aqt.data.benchmarks.download import datasets_root

BUNDLE = Path("build/gpu")
BUNDLED_DATA, BUNDLED_WEIGHTS = BUNDLE / "bdd-mini", BUNDLE / "resnet18.safetensors"

# Those that an image with PyTorch and the usual scientific libraries lacks. They suit any Python from 3.12.
LIBRARIES = ("detectron2", "fvcore", "iopath", "yacs", "omegaconf", "hydra", "antlr4", "termcolor", "pycocotools")
IMAGES = {"day_train": 300, "night_train": 300, "night_val": 100}


def copy_packages(folder: Path) -> None:
    for name in ("aqt", "aqt.configs", *LIBRARIES):
        spec = find_spec(name)
        assert spec and spec.origin, f"{name} is not installed"
        destination = folder.joinpath(*name.split("."))
        shutil.copytree(Path(spec.origin).parent, destination, ignore=shutil.ignore_patterns("__pycache__"))


def copy_first_images(data: Path, split: str, count: int) -> None:
    labels = json.loads((data / "annotations" / f"{split}.json").read_bytes())
    labels["images"] = labels["images"][:count]
    kept = {image["id"] for image in labels["images"]}
    labels["annotations"] = [box for box in labels["annotations"] if box["image_id"] in kept]
    for folder in (split, "annotations"):
        (BUNDLED_DATA / folder).mkdir(parents=True, exist_ok=True)
    (BUNDLED_DATA / "annotations" / f"{split}.json").write_text(json.dumps(labels))
    for image in labels["images"]:
        shutil.copyfile(data / split / image["file_name"], BUNDLED_DATA / split / image["file_name"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets_root() / "bdd-mini", metavar="DIR", help="bdd-mini")
    data = parser.parse_args().data
    if not (data / "annotations").is_dir():
        parser.error(f"{data} is not bdd-mini. Run datasets_prep/bdd_mini.py, or give --data.")
    shutil.rmtree(BUNDLE, ignore_errors=True)
    copy_packages(BUNDLE / "packages")
    for split, count in IMAGES.items():
        copy_first_images(data, split, count)
    weights = read_checkpoint("timm/resnet18.tv_in1k")["model"]
    # Only the convolutions in half precision: a batch norm's smallest variances would become 0.
    halved = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in weights.items()}
    safetensors.torch.save_file(halved, BUNDLED_WEIGHTS)
    size = sum(file.stat().st_size for file in BUNDLE.rglob("*") if file.is_file())
    print(f"Wrote {BUNDLE}, {size / 1e6:.0f} MB. It holds a copy of aqt, so pack again after changing the source.")


if __name__ == "__main__":
    main()
