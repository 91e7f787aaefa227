import shutil

from aqt.workflow.survey import Data, Labels, survey_data


def test_scoring_on_the_source_s_own_validation_split_is_noted(scenes, tmp_path):
    for split, images in {"train": "clear", "val": "fog"}.items():
        shutil.copytree(scenes / images, tmp_path / "images" / split)
        (tmp_path / "labels" / split).mkdir(parents=True)
        (tmp_path / "labels" / split / "0001.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [car]")
    own = Labels(str(tmp_path), "")
    notes = survey_data(Data([own], [str(scenes / "fog")], own)).notes
    assert any("source's own dataset" in note for note in notes)
