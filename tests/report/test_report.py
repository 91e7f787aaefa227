import html
import json
import os
import re
import shutil
import subprocess

import pytest
import torch
import yaml

import aqt
from aqt.cli import main
from aqt.engine import run_training
from aqt.report import write_report
from aqt.report.data import RunData
from aqt.report.page import render
from aqt.report.pictures import Pictures
from aqt.report.runs import read_runs
from aqt.report.scores import scores as scores_section
from aqt.report.signals import explain_accuracy
from tests import tiny

CLASSES = ['<img src=x onerror="document.title=1">$a$', "машина 車 {{ 7*7 }} " + "x" * 60]
FILE_NAME = "<script>document.title=1<'\"&amp;" + "y" * 80


@pytest.fixture(scope="module", autouse=True)
def few_images():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"IMAGES": 2, "COMPARED": 1, "ATTENDED": 1}.items():
            patch.setattr(f"aqt.report.pictures.{name}", value)
        yield


@pytest.fixture(scope="module")
def run(scenes, tmp_path_factory):
    """A run with a teacher and its baseline, on data whose names are markup."""
    data = shutil.copytree(scenes, tmp_path_factory.mktemp("report") / "<i>data")
    for domain in ("clear", "fog"):
        labels = json.loads((data / f"{domain}.json").read_text())
        for category, name in zip(labels["categories"], CLASSES, strict=True):
            category["name"] = name
        for image in labels["images"]:
            old, image["file_name"] = image["file_name"], FILE_NAME + image["file_name"]
            (data / domain / old).rename(data / domain / image["file_name"])
        (data / f"{domain}.json").write_text(json.dumps(labels))
    folder = data.parent / "run"
    for recipe, output in (("plus", folder), ("source_only", folder / "baseline")):
        settings = tiny.run_settings(data, output) | {"LOG_PERIOD": 1}
        run_training(aqt.get_config(f"small/{recipe}.yaml", tiny.pairs(settings)), console=False)
    return folder


@pytest.fixture(scope="module")
def page(run):
    main(["report", str(run)])
    return run / "report.html"


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", " ", page.read_text()))


def copy_of(run, folder, *names):
    folder.mkdir()
    for name in names:
        shutil.copy(run / name, folder)
    return folder


def set_scores(folder, *scores):
    results = json.loads((folder / "results.json").read_text())
    results["bbox"] = {"AP50": sum(scores) / 2} | {f"AP50-{c}": each for c, each in zip(CLASSES, scores, strict=True)}
    (folder / "results.json").write_text(json.dumps(results))


def test_every_part_is_there(page, run):
    sections = {re.search("<h2>(.*)</h2>", part)[1]: part for part in page.read_text().split("<section")[1:]}
    assert {title: part.count("<img") for title, part in sections.items()} == {
        "Scores": 0,
        "Data": 0,
        "Label-free signals": 2,
        "Where the models differ most": 3,
        "Loss and score": 2,  # One score makes no chart.
        "Discriminators": 3,
        "Precision and recall": 2,
        "Attention": 4,
        "Features by domain": 6,
        "A training batch": 4,
        "Config": 0,
    }
    text = text_of(page)
    assert (run / "config.yaml").read_text() in text and (run / "baseline/config.yaml").read_text() in text
    assert "pseudo-labelled" in text and "it names the domain" in text and 'class="warning"' not in page.read_text()
    assert all(name in text for name in CLASSES) and "<script" not in page.read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_a_browser_shows_it_offline_at_phone_width(page, tmp_path):
    # A frame gives an exact width, which a headless window does not, and lets a script look at the page.
    (tmp_path / "phone.html").write_text(f"""<meta charset="utf-8"><pre id="found"></pre><script>
        function look(frame) {{
            const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
            all("details").forEach(each => each.open = true);
            found.textContent = JSON.stringify({{
                overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
                widths: all("img").map(each => each.naturalWidth && each.width),
                requests: frame.contentWindow.performance.getEntriesByType("resource").length,
                links: all("[src], [href]").map(each => (each.getAttribute("src") ?? each.getAttribute("href"))[0]),
                injected: all("script, i, [onerror]").length, title: page.title, text: page.body.innerText,
            }});
        }}</script><iframe width="360" height="640" src="{page.as_uri()}" onload="look(this)"></iframe>""")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    command = ["chromium", "--headless", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND", *quiet]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files", "--dump-dom"]
    shown = subprocess.run([*command, (tmp_path / "phone.html").as_uri()], capture_output=True, check=True, timeout=120)
    found = json.loads(html.unescape(re.search('<pre id="found">(.*?)</pre>', shown.stdout.decode(), re.S)[1]))
    assert (found["overflow"], found["requests"], found["injected"], found["title"]) == (0, 0, 0, "Adaptation report")
    assert len(found["widths"]) == 26 and 300 < min(found["widths"]) <= max(found["widths"]) <= 360
    assert set(found["links"]) == {"#", "d"}
    assert all(name in found["text"] for name in [*CLASSES, FILE_NAME, "<i>data"])


@pytest.mark.parametrize(
    ("scores", "sentence"),
    [
        ((50, 30), "raised AP50, from 30.0 to 40.0 (+10.0)"),
        ((10, 30), "lowered AP50, from 30.0 to 20.0 (-10.0)"),
        ((31, 30), "hardly moved AP50, from 30.0 to 30.5 (+0.5)"),
    ],
)
def test_the_verdict_compares_by_class_in_any_order(run, tmp_path, scores, sentence):
    names = "model_final.pth", "config.yaml", "metrics.json", "results.json"
    adapted, baseline = copy_of(run, tmp_path / "baseline", *names), copy_of(run / "baseline", tmp_path / "b", *names)
    set_scores(adapted, *scores)
    set_scores(baseline, 40, 20)
    section = scores_section(read_runs([adapted, baseline, adapted]))
    assert section.findings == [f"On fog.json, adaptation {sentence}."]
    (table,) = section.tables
    assert table.header == ["class", "boxes", "source only", "adapted", "change"]
    assert [table.rows[2][index] for index in (0, 2, 3, 4)] == [CLASSES[1], "20.0", "30.0", "+10.0"]


def test_an_unfair_or_unfinished_comparison_is_named(run, tmp_path):
    baseline = copy_of(run / "baseline", tmp_path / "short", "metrics.json")
    shutil.copy(run / "baseline/model_final.pth", baseline / "model_0000002.pth")
    (baseline / "config.yaml").write_text("SOLVER: {MAX_ITER: 9}")
    alone = copy_of(run, tmp_path / "alone", "model_final.pth", "config.yaml", "metrics.json")
    assert scores_section(read_runs([baseline, alone])).warnings == [
        "The run “source only” is not finished. Its pictures are of step 3.",
        "“source only” and “adapted” have different numbers of steps.",
    ]
    assert [each.name for each in read_runs([alone, shutil.copytree(alone, tmp_path / "twin")])] == [
        "adapted (alone)",
        "adapted (twin)",
    ]


def test_sets_that_share_labels_stay_apart(run, tmp_path):
    folder = copy_of(run, tmp_path / "run", "model_final.pth", "metrics.json")
    (folder / "config.yaml").write_text("DATASETS: {TEST: [fog.json, fog.json], TEST_IMAGES: [thin, thick]}")
    for index in range(2):
        set_scores(copy_of(run, folder / f"test{index}_fog", "results.json"), index, index)
    section = scores_section(read_runs([folder]))
    assert {table.title.split()[2]: table.rows[0][2] for table in section.tables} == {"thin": "0.0", "thick": "1.0"}
    assert "gain is not measured" in section.findings[0]


def test_a_stopped_run_without_labels_or_data_says_so(run, tmp_path):
    folder = copy_of(run, tmp_path / "run")
    torch.save(tiny.saved(run) | {"stopped": "Self-training collapsed."}, folder / "model_final.pth")
    (folder / "config.yaml").write_text((run / "config.yaml").read_text().replace("<i>data", "gone"))
    (folder / "metrics.json").write_text((run / "metrics.json").read_text() + '{"iteration": 9, "total_loss": NaN}\n{"')
    text = text_of(write_report([folder], tmp_path / "new/page.html"))
    for sentence in (
        "whether adaptation helped is not measured",
        "stopped early. Self-training collapsed.",
        "The teacher of “adapted”",
        "no picture from before adaptation",
        *(f"No {part} drawn: " for part in ("detections are", "attention is", "features are", "batch is")),
    ):
        assert sentence in text


def test_a_lazy_run_is_compared_with_its_initial_detector(trained, scenes, tmp_path):
    cfg = aqt.config.to_lazy(tiny.run_config(scenes, tmp_path, {"MODEL.WEIGHTS": trained / "model_final.pth"}))
    run_training(cfg, console=False)
    text = text_of(write_report([tmp_path], tmp_path))
    assert "initial weights: decoder" in text and re.search(r"initial weights: \d+ of \d+ found", text)
    assert (tmp_path / "lazy_config.yaml").read_text() in text and "For a LazyConfig" in text


def test_no_file_is_replaced(run, tmp_path):
    folder = copy_of(run / "baseline", tmp_path / "run", "model_final.pth")
    (folder / "config.yaml").write_text(yaml.safe_dump({"SEED": 1}))
    (folder / "results.json").write_text("{")
    (folder / "report.html").write_text("mine")
    with pytest.raises(aqt.InputError, match="exists already"):
        write_report([folder], folder / "report.html")
    assert write_report([folder], folder) == folder / "report2.html"
    assert (folder / "report.html").read_text() == "mine"
    text = text_of(folder / "report2.html")
    assert "No run here adapts" in text and "results.json: cut off" in text


def test_the_device_that_is_asked_for_is_used(run, tmp_path, monkeypatch):
    monkeypatch.setattr("aqt.report.pictures.default_device", lambda: "cuda:99")
    assert {named.model.device.type for named in Pictures(read_runs([run]), "cpu").models} == {"cpu"}
    with pytest.raises(SystemExit, match="cuda:98"):
        main(["report", str(run), "--output", str(tmp_path), "--device", "cuda:98"])
    assert not list(tmp_path.iterdir())


def test_a_folder_without_a_run_is_one_message(tmp_path):
    with pytest.raises(SystemExit, match="holds no run"):
        main(["report", str(tmp_path / "nothing")])


@pytest.mark.parametrize(
    ("accuracies", "words"),
    [
        ([0.5, 0.97], "97% of the time at the end: the domains are still easy"),
        ([0.5, 0.95, 0.7], "70% of the time at the end: that is down from 95%, so the domains are partly aligned"),
        ([0.52, 0.7, 0.82], "82% of the time at the end: that is up from 52%, so it is winning"),
        ([0.7, 0.72, 0.7], "70% of the time at the end: it has hardly fallen"),
        ([0.9, 0.5], "50% of the time at the end: that is near chance"),
        ([0.2], "20% of the time at the end: that is below chance"),
    ],
)
def test_a_discriminator_s_sentence_follows_its_curve(accuracies, words):
    sentence = explain_accuracy("space", dict(enumerate(accuracies)))
    assert words in sentence and ("partly aligned" in sentence) == ("partly aligned" in words)


def test_a_config_that_is_a_link_is_left_out(run, tmp_path):
    folder = copy_of(run / "baseline", tmp_path / "run", "model_final.pth")
    (tmp_path / "private.yaml").write_text("private: a diary")
    (folder / "config.yaml").symlink_to(tmp_path / "private.yaml")
    text = text_of(write_report([folder], folder))
    assert "a diary" not in text and "config.yaml is a symbolic link" in text


def test_what_was_clipped_or_skipped_is_shown_as_text(run, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "<b>data")
    labels = json.loads((data / "clear.json").read_text())
    labels["annotations"][0]["bbox"] = [200, 100, 40, 40]
    (data / "clear.json").write_text(json.dumps(labels))
    (data / "fog/photo.heic").touch()
    folder = copy_of(run, tmp_path / "run", "model_final.pth")
    datasets = {"TRAIN": [f"{data}/clear.json"], "TRAIN_IMAGES": [f"{data}/clear"], "TARGET": [f"{data}/fog"]}
    (folder / "config.yaml").write_text(yaml.safe_dump({"DATASETS": datasets}))
    section = RunData(read_runs([folder])[0]).section()
    clipped, skipped = section.warnings
    assert clipped.startswith(f"Source {data}/clear.json: 1 box") and "clipped" in clipped
    assert skipped.startswith(f"Target {data}/fog: 1 ") and "HEIC" in skipped
    assert "<b>" not in render([section]) and "&lt;b&gt;data" in render([section])
