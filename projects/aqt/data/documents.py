"""Parsing text, JSON, YAML and XML within the limits. No document can run code or load another file."""

import io
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import yaml

from aqt.data import limits
from aqt.errors import InputError

YAML_SUFFIXES = (".yaml", ".yml")
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, OSError, RecursionError, MemoryError, expat.ExpatError
_TOO_DEEP = f"nested too deeply; the limit is {limits.NESTING} levels"


def shortened(text: object, length: int = 300) -> str:
    """A part of a message that quotes a file, which may hold anything. Invisible characters are spelt out."""
    text = str(text)
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:length])
    return shown + "..." * (len(text) > length)


@contextmanager
def reading(origin: object) -> Iterator[None]:
    """Turn whatever a malformed file or entry raises into an InputError that names it."""
    try:
        yield
    except InputError:
        raise
    except _MALFORMED as error:
        raise InputError(f"{shortened(origin, 600)}: {shortened(_problem(error))}") from None


def _problem(error: Exception) -> str:
    match error:
        case KeyError():
            return f"{error} is missing"
        case OSError():
            return error.strerror or str(error)
        case UnicodeError():
            return "not UTF-8 text; save it as UTF-8"
        case json.JSONDecodeError():
            return f"cut off or not valid JSON: {error}"
        case expat.ExpatError():
            return f"cut off or not valid XML: {error}"
        case RecursionError():
            return "nested too deeply"
        case MemoryError():
            return "there is not enough memory to read it"
        case TypeError() | AttributeError():
            return f"a value of the wrong type ({error})"
    return str(error)


def user_path(text: str | os.PathLike) -> Path:
    # Path.expanduser raises at a name such as "~old".
    return Path(os.path.expanduser(text))  # noqa: PTH111


def text_lines(path: Path, limit: int) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its origin for messages."""
    for number, line in enumerate(io.StringIO(read_text(path, limit), newline=None), 1):
        if line := line.strip():
            yield f"{path}, line {number}", line


def read_text(path: Path, limit: int) -> str:
    with reading(path):
        return _content(path, limit).decode("utf-8-sig")


def read_json(path: Path, limit: int) -> Any:
    with reading(path):
        return json.loads(_content(path, limit))


def read_yaml(path: Path, loader: type[yaml.BaseLoader | yaml.SafeLoader]) -> Any:
    with reading(path):
        content = _content(path, limits.SETTINGS_BYTES)
        try:
            # Between these two steps of `yaml.load`, an alias is still a reference that costs nothing.
            parser = loader(content)
            root = parser.get_single_node()
            return root and parser.construct_document(_checked_yaml(root))
        except yaml.MarkedYAMLError as error:  # its own text would quote the file's lines
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            problem = shortened(", ".join(filter(None, [error.context, error.problem])))
            hint = "; replace the file's no-break spaces by plain ones" * ("\xa0".encode() in content)
            raise InputError(f"{path}{line}: not plain YAML: {problem}{hint}") from None
        except yaml.reader.ReaderError as error:
            raise ValueError(f"not UTF-8 text at position {error.position}; save it as UTF-8") from None
        except OverflowError:
            raise ValueError("not plain YAML: an escape names no character") from None


def read_xml(path: Path) -> Element:
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start(tag: str, _attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > limits.NESTING:
            raise ValueError(_TOO_DEEP)
        builder.start(tag, {})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_definitions(*_: object) -> None:
        raise ValueError("XML entities and other definitions in a DOCTYPE are not supported")

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, builder.data
    parser.EntityDeclHandler = parser.AttlistDeclHandler = parser.SkippedEntityHandler = refuse_definitions
    parser.buffer_text = True
    with reading(path):
        parser.Parse(_content(path, limits.IMAGE_LABELS_BYTES), True)
    return builder.close()


def _content(path: Path, limit: int) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
        raise ValueError("not a regular file")
    if status.st_size > limit:
        raise ValueError(f"larger than the limit of {limit // limits.MIB} MiB")
    return path.read_bytes()


def _checked_yaml(root: yaml.Node) -> yaml.Node:
    """Walk the document level by level, as if its aliases were written out."""
    size, level = 0, [root]
    for _ in range(limits.NESTING + 1):
        size += sum(len(node.value) for node in level)  # characters of a scalar, entries of a collection
        if size > limits.SETTINGS_BYTES:
            raise ValueError(f"its aliases expand past the limit of {limits.SETTINGS_BYTES // limits.MIB} MiB")
        level = [child for node in level for child in _children(node)]
        if not level:
            return root
    raise ValueError(_TOO_DEEP)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return node.value if isinstance(node, yaml.SequenceNode) else []
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:  # PyYAML would keep the last one without a word
                raise ValueError(f"the key {key.value!r:.80} is given again in line {key.start_mark.line + 1}")
            seen.add(key.value)
    return [child for pair in node.value for child in pair]
