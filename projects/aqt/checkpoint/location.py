"""Finding weights, and the files that go with them, on disk or on the Hugging Face hub."""

import errno
import re
from pathlib import Path

from aqt.data.documents import user_path
from aqt.errors import InputError

_WEIGHTS_FILE = "model.safetensors"


def locate(weights: str) -> Path:
    """`weights` is a file, a folder that transformers saved, or a model on the hub."""
    path = user_path(weights)
    for candidate in (path, path / _WEIGHTS_FILE, path / "pytorch_model.bin"):
        if candidate.is_file():
            return candidate
    if not _is_on_hub(weights):
        raise InputError(f"There is no weights file {weights}.")
    try:
        return _download(weights, _WEIGHTS_FILE)
    except FileNotFoundError as error:
        raise InputError(
            f"{weights} is no file here, and neither the Hugging Face hub nor its cache has such a model "
            f"with a {_WEIGHTS_FILE} ({error}). Without a network, give a local file."
        ) from None


def locate_beside(weights: str, name: str) -> Path | None:
    """The file `name` of the same folder or hub model, if there is one."""
    try:
        path = _download(weights, name) if _is_on_hub(weights) else locate(weights).with_name(name)
    except FileNotFoundError:
        return None
    return path if path.is_file() else None


def _is_on_hub(weights: str) -> bool:
    path = Path(weights)
    is_file_name = path.suffix in (".pth", ".pt", ".pkl", ".bin", ".safetensors") or path.exists()
    return not is_file_name and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", weights))


def _download(repository: str, name: str) -> Path:
    import huggingface_hub as hub  # slow to import, and seldom needed

    try:
        if isinstance(cached := hub.try_to_load_from_cache(repository, name), str):
            return Path(cached)
        # Without a network this fails at once, where a download would try again for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, name))
        return Path(hub.hf_hub_download(repository, name))
    except Exception as error:  # The hub passes on the errors of its HTTP client, which differs by release.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise FileNotFoundError(type(error).__name__) from None
