"""Fetching one file of a Hugging Face model, and telling a file that is absent from one that is out of reach."""

import errno
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants, errors

from aqt.runtime.errors import InputError


def fetch(repository: str, name: str, *, optional: bool = False) -> Path | None:
    """The path of the model's file `name` in the hub's cache, where it is downloaded if need be.

    None means that the hub answered that there is no such model or file. For an `optional` file, an answer that the
    cache remembers is enough. Any other failure is an `InputError` that says what happened.
    """
    try:
        cached = hub.try_to_load_from_cache(repository, name)
        if isinstance(cached, str):
            return Path(cached)
        if cached is hub._CACHED_NO_EXIST and optional:
            return None
        # Without a network this fails at once, where a download would try again for half a minute.
        # Any answer will do: the download asks a busy hub again, and notes an absent file in the cache.
        with suppress(errors.HfHubHTTPError):
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, name), timeout=constants.HF_HUB_ETAG_TIMEOUT)
        return Path(hub.hf_hub_download(repository, name))
    except Exception as error:  # The hub passes on the errors of its HTTP client, which share no base with its own.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        cause: BaseException = error
        if isinstance(error, errors.LocalEntryNotFoundError):  # It wraps any failure to ask the hub.
            cause = error.__cause__ or error
        if _means_absent(cause):
            return None
        raise InputError(f"Cannot get {name} of {repository}, which is not in the cache: {_reason(cause)}") from None


def _means_absent(error: BaseException) -> bool:
    if isinstance(error, errors.GatedRepoError):
        return False
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return True
    return isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 404


def _reason(error: BaseException) -> str:
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        advice = "Check that you have access, and log in with: hf auth login" if status in (401, 403) else "Try later."
        return f"the Hugging Face hub answers {status} {error.response.reason_phrase}. {advice}"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set. Unset it for one run, or give a local folder or file."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    detail = str(error).partition("\n")[0] or type(error).__name__
    return f"the Hugging Face hub cannot be reached ({detail}). Without a network, give a local folder or file."
