"""Reading a JSON list of objects that is too large to parse at once."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from aqt.runtime import limits

_CHUNK = limits.IMAGE_LABELS_BYTES  # characters read at a time, so that any entry within the limit is whole
_OPENING, _SEPARATOR = re.compile(r"\s*(\[)\s*"), re.compile(r"\s*([,\]])\s*")


def stream_list(file: TextIO) -> Iterator[dict]:
    """Yield each object of the JSON list in `file`, in constant memory. Raises ValueError for invalid JSON."""
    decode = json.JSONDecoder().raw_decode
    text = file.read(_CHUNK)
    mark = _OPENING.match(text)
    if not mark or not text.startswith("{", mark.end()):
        raise ValueError("not a JSON list of objects")
    count = 0
    while mark[1] != "]":
        start = mark.end()
        if len(text) - start < _CHUNK:
            more = file.read(_CHUNK)
            if more:
                text, start = (text[start:] + more).lstrip(), 0
        try:
            entry, end = decode(text, start)
        except json.JSONDecodeError as error:
            raise ValueError(f"entry {count} is cut off, too long or not valid JSON: {error.msg}") from None
        if end - start > _CHUNK:
            raise ValueError(f"entry {count} is longer than the limit of {_CHUNK} characters")
        yield entry
        count += 1
        mark = _SEPARATOR.match(text, end)
        if not mark:
            raise ValueError(f"cut off or not valid JSON after {count} entries")
    if text[mark.end() :] or file.read(_CHUNK).strip():
        raise ValueError(f"not valid JSON: more follows the list of {count} entries")
