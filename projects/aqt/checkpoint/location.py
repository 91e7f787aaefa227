"""Finding weights, and the files that go with them, on disk or on the Hugging Face hub."""

import re
from pathlib import Path

from aqt.runtime.errors import InputError
from aqt.runtime.text_files import user_path

_WEIGHTS_FILE = "model.safetensors"
TRANSFORMERS_FILES = (_WEIGHTS_FILE, "pytorch_model.bin")  # the names under which transformers saves weights


def locate(weights: str) -> Path:
    """The local weights file of a path, a folder that transformers saved, or a hub model, which it downloads."""
    path = user_path(weights)
    for candidate in (path, *map(path.joinpath, TRANSFORMERS_FILES)):
        if candidate.is_file():
            return candidate
    if not _is_on_hub(weights):
        raise InputError(f"There is no weights file {weights}.")
    from aqt.checkpoint.hub import fetch  # slow to import, and seldom needed

    downloaded = fetch(weights, _WEIGHTS_FILE)
    if downloaded is None:
        raise InputError(
            f"{weights} is no file here, and the Hugging Face hub has no such model with a {_WEIGHTS_FILE}, "
            "or none that you may read."
        )
    return downloaded


def locate_beside(weights: str, name: str) -> Path | None:
    """The file `name` in the same folder or hub model as `weights`, or None if there is no such file.

    Raises an `InputError` if the hub cannot be asked and its cache does not know.
    """
    if _is_on_hub(weights):
        from aqt.checkpoint.hub import fetch

        return fetch(weights, name, optional=True)
    path = locate(weights).with_name(name)
    return path if path.is_file() else None


def _is_on_hub(weights: str) -> bool:
    path = Path(weights)
    is_file_name = path.suffix in (".pth", ".pt", ".pkl", ".bin", ".safetensors") or path.exists()
    return not is_file_name and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", weights))
