"""`aqt.write_report`: writes one HTML page on what adaptation did."""

from pathlib import Path

from aqt import report
from aqt.workflow.arguments import AnyPath, OneOrMorePaths, optional_path_text, optional_text, path_texts
from aqt.workflow.public import public_function


@public_function
def write_report(runs: OneOrMorePaths, *, output: AnyPath | None = None, device: str | None = None) -> Path:
    """Write the report on one or more runs, and return its path. No file is replaced.

    Args:
        runs: a run's folder, or several. A baseline/ folder inside a run comes with it.
        output: a new .html file, or a folder. By default the first run's folder.
        device: "cpu" or "cuda". By default a GPU if there is one.
    """
    folders = [Path(run) for run in path_texts(runs, "runs")]
    destination = Path(optional_path_text(output, "--output") or folders[0])
    return report.write_report(folders, destination, optional_text(device))
