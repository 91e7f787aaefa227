import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from aqt.data.catalog import dataset_class_names, list_images, load_labelled, register_benchmarks
from aqt.runtime.errors import InputError


@pytest.fixture
def record(make_tree):
    """The only record of a user's dataset called "mine"."""
    boxes = [{"bbox": [10, 5, 20, 10], "bbox_mode": BoxMode.XYWH_ABS, "category_id": n} for n in (0, 1)]
    record = {
        "file_name": str(make_tree({"a.jpg": (100, 50)}) / "a.jpg"),
        "image_id": "a",
        "annotations": boxes,
    }
    DatasetCatalog.register("mine", lambda: [record])
    MetadataCatalog.get("mine").thing_classes = ["Car", "dog"]
    yield record
    DatasetCatalog.remove("mine")
    MetadataCatalog.remove("mine")


def test_a_registered_dataset(record, boxes_of):
    dataset = load_labelled("mine")
    assert boxes_of(dataset) == [[("Car", 10, 5, 30, 15), ("dog", 10, 5, 30, 15)]]
    assert [dataset.records[0][key] for key in ("image_id", "width", "height")] == ["a", 100, 50]
    assert dataset_class_names("mine") == ["Car", "dog"] and list_images("mine") == [record["file_name"]]


@pytest.mark.parametrize("category_id", [-1, 2])
def test_a_class_out_of_range_is_refused(record, category_id):
    record["annotations"][0]["category_id"] = category_id
    with pytest.raises(InputError, match="mine, record 0: category_id"):
        load_labelled("mine")


def test_with_classes_renumbers_by_name(record, boxes_of):
    dataset = load_labelled("mine")
    assert boxes_of(dataset.with_classes(["bus", "car"])) == [[("car", 10, 5, 30, 15)]]
    assert dataset.box_counts() == [1, 1]
    with pytest.raises(InputError, match="no class in common"):
        dataset.with_classes(["bus"])


def test_wrong_names_and_paths(tmp_path, record):
    (empty := tmp_path / "empty").mkdir()
    for call, arguments, message in [
        (load_labelled, ["cityscape_train"], "did you mean cityscapes_train"),
        (load_labelled, [""], "no dataset"),
        (load_labelled, [str(empty)], "holds no labels"),
        (load_labelled, [str(empty), str(tmp_path / "gone")], "no such folder of images"),
        (load_labelled, [record["file_name"]], "not a known kind of file"),
        (load_labelled, ["mine", str(empty)], "images of its own"),
        (list_images, [str(empty)], "holds no images"),
        (list_images, [record["file_name"]], "give a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            call(*arguments)


def test_registration_is_idempotent_and_needs_no_files():
    register_benchmarks()
    register_benchmarks()
    street = ["person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"]
    for name in ("cityscapes_train", "foggy_cityscapes_val", "bdd100k_daytime_val"):
        assert dataset_class_names(name) == MetadataCatalog.get(name).thing_classes == street
    assert dataset_class_names("sim10k_train") == dataset_class_names("cityscapes_car_val") == ["car"]
