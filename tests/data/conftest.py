import pytest
from PIL import Image


@pytest.fixture
def make_tree(tmp_path):
    """Write files under tmp_path: a (width, height) becomes an image, a string a text file."""

    def make(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, tuple):
                Image.new("RGB", content).save(path)
            else:
                path.write_text(content, encoding="utf-8")
        return tmp_path

    return make


@pytest.fixture
def boxes_of():
    """The (class name, *corners) of each box, image by image."""

    def boxes(dataset):
        return [
            [
                (dataset.class_names[box["category_id"]], *(round(value, 6) for value in box["bbox"]))
                for box in record["annotations"]
            ]
            for record in dataset.records
        ]

    return boxes
