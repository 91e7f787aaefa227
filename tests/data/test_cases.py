"""The datasets in cases/, each converted as a user would, and compared with its right answer."""

import argparse
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from aqt.cli import convert, predict
from aqt.runtime.errors import InputError
from tests.conftest import REPOSITORY

CASES = sorted(file.parent for file in Path(__file__).with_name("cases").glob("*/expected.json"))
REFUSED = {"format-dota", "format-metadata-jsonl", "format-visdrone", "voc-gbk"}
WEIGHTS = REPOSITORY / "tests/checkpoint/released/format_1.pth"


def run(command, *arguments):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(arguments))


def assert_mentions(text, words):
    for word in words:
        assert re.search(rf"(?i)(?<![a-z\d])({word})", text), text


def boxes_in(coco):
    stems = {image["id"]: Path(image["file_name"]).stem for image in coco["images"]}
    names = {category["id"]: category["name"] for category in coco["categories"]}
    objects = [each for each in coco["annotations"] if not each["iscrowd"]]
    return [[stems[each["image_id"]], names[each["category_id"]], *each["bbox"]] for each in objects]


def test_no_case_is_lost():
    assert len(CASES) == 47


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, tmp_path, monkeypatch, capsys):
    expected = json.loads((case / "expected.json").read_bytes())
    folder = shutil.copytree(case, tmp_path / "a/b", ignore=lambda *_: ["expected.json"])
    monkeypatch.chdir(folder)
    if "predict" in expected:
        run(predict, "--weights", str(WEIGHTS), *expected["predict"])
    if case.name in REFUSED:
        with pytest.raises(InputError) as refusal:
            run(convert, *expected["args"], "--output", "out.json")
        assert_mentions(str(refusal.value).replace(str(folder), ""), expected["message_names"])
        return

    run(convert, *expected["args"], "--output", "out.json")
    coco, output = json.loads(Path("out.json").read_bytes()), capsys.readouterr().out.replace(str(folder), "")
    for found, wanted in zip(boxes_in(coco), expected["boxes"], strict=True):
        assert found[0] == wanted[0] and found[1] in wanted[1].split("|")
        assert found[2:] == pytest.approx(wanted[2:], abs=0.01)
    assert_mentions(output, expected.get("mentions", []))
    if case.name == "images-heic-skipped":
        assert len(coco["images"]) == 2
        assert_mentions(output, expected["if_fewer_images"])
    else:
        assert len(coco["images"]) == expected["images"]
    for drawn, right in expected.get("pictures", {}).items():
        with Image.open(drawn) as ours, Image.open(right) as theirs:
            assert ours.width / ours.height == pytest.approx(theirs.width / theirs.height, abs=0.05)
            pixels = np.asarray(ours.convert("RGB").resize(theirs.size), dtype=float)
            assert np.abs(pixels - np.asarray(theirs.convert("RGB"))).mean() < 10
