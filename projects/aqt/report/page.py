"""Puts a report's sections into one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from PIL import Image

from aqt.config.method_parts import MethodParts
from aqt.report.curves import precision_recall, training_curves
from aqt.report.pictures import Pictures
from aqt.report.runs import Run, read_runs
from aqt.report.scores import scores
from aqt.report.sections import Section
from aqt.report.signals import discriminators, label_free_signals
from aqt.report.summary import summary
from aqt.runtime.atomic import open_atomically
from aqt.runtime.destinations import check_absent, unused_path
from aqt.runtime.text_files import reading


def write_report(runs: Sequence[Path], output: Path, device: str = "") -> Path:
    """Write the page for these run folders, and for any baseline/ in them. Returns its path.

    `output` is a new .html file, or a folder: the page is then the first of report.html, report2.html and so on
    that it lacks. No file is ever replaced. `device` is by default a GPU if there is one.
    """
    read = read_runs(runs)
    path = _unused_file(Path(output))
    with open_atomically(path) as file:  # first, so that a folder that cannot be written shows at once
        # A file's name may hold bytes that are not UTF-8.
        file.write(render(_sections(read, device)).encode(errors="backslashreplace"))
    return path


def render(sections: Sequence[Section]) -> str:
    """The HTML page of these sections, with every picture embedded."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(jpeg=_jpeg, base64=_base64)
    template = files("aqt.report").joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(sections=sections)


def _sections(runs: Sequence[Run], device: str) -> list[Section]:
    pictures, adapted = Pictures(runs, device), runs[-1]
    # A run that aqt adapt has checked brings its own pictures. Its models run again only to show their alignments.
    is_checked = adapted.verdict is not None and len(runs) <= 2
    runs_models = not is_checked or MethodParts.from_config(adapted.checkpoint["architecture"], {}).alignment
    features, samples = pictures.features() if runs_models else (Section(""), [])
    sections = [
        summary(adapted, pictures.data) if adapted.verdict else Section(""),
        scores(runs),
        pictures.data.section(),
        label_free_signals(runs, samples),
        Section("") if is_checked else pictures.detections(),
        training_curves(runs),
        discriminators(runs),
        precision_recall(runs),
        pictures.attention() if runs_models else Section(""),
        features,
        pictures.batches(),
        _configs(runs),
    ]
    return [section for section in sections if not section.is_empty]


def _configs(runs: Sequence[Run]) -> Section:
    section = Section("Config")
    for run in runs:
        if run.config_text:
            section.listings[f"{run.name}: {run.config_file}"] = run.config_text
    return section


def _unused_file(output: Path) -> Path:
    with reading(output):
        if output.is_dir() or not (output.exists() or output.suffix.lower() in (".html", ".htm")):
            return unused_path(output / "report.html")
        check_absent(output)
    return output


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=88, subsampling=0)  # Subsampling would smear thin coloured lines.
    return content.getvalue()
