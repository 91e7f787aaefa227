import pytest
import torch
from PIL import Image

from aqt.cli import main
from aqt.data.images.reading import find_files
from tests import tiny


@pytest.fixture
def visualize(tmp_path):
    def run(kind, *arguments):
        main(["visualize", kind, "--output", str(tmp_path / "out"), *map(str, arguments)])
        return {file.name: Image.open(file).size for file in (tmp_path / "out").glob("*.png")}

    return run


def test_detections_have_a_panel_for_the_truth_and_each_model(visualize, trained, scenes):
    weights = [trained / "model_final.pth"] * 2
    sizes = visualize("detections", "--weights", *weights, "--data", scenes / "fog.json", "--count", 2, "--differ", 3)
    assert list(sizes.values()) == [(3 * 564 - 4, 348)] * 2


def test_weights_without_a_description_take_a_recipe(visualize, trained, scenes, tmp_path):
    torch.save(tiny.saved(trained)["model"], tmp_path / "bare.pth")
    arguments = "attention", "--weights", tmp_path / "bare.pth", "--images", scenes / "fog/0002.png"
    with pytest.raises(SystemExit, match="--config-file"):
        visualize(*arguments)
    assert visualize(*arguments, "--config-file", trained / "config.yaml") == {"01_0002.png": (2 * 564 - 4, 2 * 348)}


def test_a_query_that_the_file_lacks_is_not_drawn(visualize, trained, scenes, tmp_path):
    weights = {key: value for key, value in tiny.saved(trained)["model"].items() if "adapters" not in key}
    torch.save(weights, tmp_path / "bare.pth")
    recipe = "--config-file", trained / "config.yaml"
    with pytest.raises(SystemExit, match="no space or instance query"):
        visualize("attention", "--weights", tmp_path / "bare.pth", "--images", scenes / "fog", *recipe)


def test_features_have_a_plot_for_each_stage(visualize, trained, scenes):
    domains = "--source", scenes / "clear", "--target", scenes / "fog", "--count", 2
    sizes = visualize("features", "--weights", trained / "model_final.pth", *domains)
    assert sizes == {"01_features.png": (3 * 424 - 4, 388)}


def test_batches_need_no_weights_and_start_no_run(visualize, scenes, tmp_path):
    overrides = tiny.command_line(scenes, tmp_path / "run", {"SOLVER.BURN_IN": 2})
    sizes = visualize("batches", "--config-file", "small/plus.yaml", "--count", 2, *overrides)
    assert sorted(sizes) == ["01_step_2.png", "02_step_3.png"] and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("detections", "Give --images"),
        ("detections --images nowhere", "nowhere: no such file"),
        ("detections --images fog --names a b", "1 --weights, but 2 --names"),
        ("detections --images fog --differ 4", "two or more"),
        ("detections --images fog --count 0", "--count must be 1 or more"),
        ("detections --images fog.json", "not an image"),
        ("attention --images fog --threshold 40", "from 0 to 1"),
        ("features --source clear --target fog --count 1", "at least 2 images"),
    ],
)
def test_a_mistake_is_one_message(visualize, trained, scenes, monkeypatch, arguments, message):
    monkeypatch.chdir(scenes)
    with pytest.raises(SystemExit, match=message):
        visualize(*arguments.split(), "--weights", trained / "model_final.pth")


@pytest.mark.parametrize("kind", ["detections", "attention"])
def test_thin_images_are_drawn_and_figures_are_no_input(visualize, trained, tmp_path, kind):
    files = [tmp_path / "tall.png", tmp_path / "wide.png"]
    for file, size in zip(files, [(1, 200), (200, 1)], strict=True):
        Image.new("RGB", size).save(file)
    assert len(visualize(kind, "--weights", trained / "model_final.pth", "--images", tmp_path)) == 2
    assert find_files(tmp_path) == files


def test_a_used_folder_is_refused(trained, scenes):
    with pytest.raises(SystemExit, match="not an empty folder"):
        main(["visualize", "attention", "--weights", "x", "--images", str(scenes), "--output", str(trained)])
