"""Parsing text, JSON, YAML and XML within the limits. No document can run code or load another file."""

import codecs
import io
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import yaml

from aqt.runtime import limits
from aqt.runtime.errors import InputError

YAML_SUFFIXES = (".yaml", ".yml")
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, OSError, RecursionError, MemoryError, expat.ExpatError
_INVALID_TOKEN = expat.errors.codes[expat.errors.XML_ERROR_INVALID_TOKEN]
_ENCODING_ERRORS = (
    expat.errors.codes[expat.errors.XML_ERROR_UNKNOWN_ENCODING],
    expat.errors.codes[expat.errors.XML_ERROR_INCORRECT_ENCODING],
)
_HEAD_BYTES = 65536  # enough to tell a file's format
_TOO_DEEP = f"nested too deeply; the limit is {limits.NESTING} levels"


def shortened(text: object, length: int = 300) -> str:
    """Cut text from a file to `length` characters for an error message, and escape its invisible characters."""
    text = str(text)
    shown = ""
    for letter in text[:length]:
        shown += letter if letter.isprintable() else ascii(letter)[1:-1]
    if len(text) > length:
        shown += "..."
    return shown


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
        case UnicodeDecodeError() if error.object.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "not UTF-8 text but UTF-16; save it as UTF-8"
        case UnicodeError():
            return "not UTF-8 text; save it as UTF-8"
        case json.JSONDecodeError():
            return f"cut off or not valid JSON: {error}"
        case expat.ExpatError() if error.code == _INVALID_TOKEN:
            return f"cut off or not valid XML: {error}; if it is in another encoding, save it as UTF-8"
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
    """Turn a path that a user typed into a `Path`, with ~ expanded to the home folder."""
    # Path.expanduser raises at a name such as "~old".
    return Path(os.path.expanduser(text))  # noqa: PTH111


def text_lines(path: Path, limit: int) -> Iterator[tuple[str, str]]:
    """Yield (origin, line) for each line that is not blank. The origin, "<path>, line <n>", is for messages."""
    for number, line in enumerate(io.StringIO(read_text(path, limit), newline=None), 1):
        line = line.strip()
        if line:
            yield f"{path}, line {number}", line


def text_start(path: Path) -> str:
    """The start of a file as text, to tell its format by. Whoever reads the whole file reports its faults."""
    return _head(path).decode("utf-8-sig", errors="replace")


def first_line(path: Path) -> str:
    """The first line that is not blank or a comment, to tell a file's format by."""
    for line in text_start(path).splitlines():
        if line.strip() and not line.lstrip().startswith("#"):
            return line.strip()
    return ""


def xml_root_tag(path: Path) -> str:
    """The name of an XML file's outermost element, or an empty string if the file does not start as XML."""
    tags: list[str] = []
    parser = _xml_parser()
    parser.StartElementHandler = lambda tag, _attributes: tags.append(tag)
    with suppress(*_MALFORMED):  # Whoever reads the whole file reports what is wrong with it.
        parser.Parse(_head(path))
    return tags[0] if tags else ""


def read_text(path: Path, limit: int) -> str:
    """The UTF-8 text of a file of at most `limit` bytes."""
    with reading(path):
        return _content(path, limit).decode("utf-8-sig")


def read_json(path: Path, limit: int) -> Any:
    """The parsed content of a JSON file of at most `limit` bytes."""
    with reading(path):
        return json.loads(_content(path, limit))


def read_yaml(path: Path, loader: type[yaml.BaseLoader | yaml.SafeLoader]) -> Any:
    """The parsed content of a YAML file, which must be within the limits also with its aliases written out."""
    with reading(path):
        content = _content(path, limits.SETTINGS_BYTES)
        try:
            # Between these two steps of `yaml.load`, an alias is still a reference that costs nothing.
            parser = loader(content)
            root = _yaml_root(parser)
            return root and parser.construct_document(_checked_yaml(root))
        except yaml.MarkedYAMLError as error:  # its own text would quote the file's lines
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            problem = shortened(", ".join(filter(None, [error.context, error.problem])))
            if "\xa0".encode() in content:
                problem += "; replace the file's no-break spaces by plain ones"
            raise InputError(f"{path}{line}: not plain YAML: {problem}") from None
        except yaml.reader.ReaderError as error:
            raise ValueError(f"not UTF-8 text at position {error.position}; save it as UTF-8") from None


def read_xml(path: Path, limit: int = limits.IMAGE_LABELS_BYTES) -> Element:
    """The outermost element of an XML file of at most `limit` bytes."""
    builder, parser, depth = TreeBuilder(), _xml_parser(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > limits.NESTING:
            raise ValueError(_TOO_DEEP)
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, builder.data
    declared: list[str | None] = []
    parser.XmlDeclHandler = lambda _version, encoding, _standalone: declared.append(encoding)
    with reading(path):
        try:
            parser.Parse(_content(path, limit), True)
        except (ValueError, LookupError, expat.ExpatError):
            if declared and parser.ErrorCode in _ENCODING_ERRORS:
                problem = f"its encoding, {declared[0]}, is not read; save it as UTF-8, and declare that in line 1"
                raise ValueError(problem) from None
            raise
    return builder.close()


def _xml_parser() -> expat.XMLParserType:
    def refuse_definitions(*_: object) -> None:
        raise ValueError("XML entities and other definitions in a DOCTYPE are not supported")

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = parser.AttlistDeclHandler = parser.SkippedEntityHandler = refuse_definitions
    parser.buffer_text = True
    return parser


def _head(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():  # and not a pipe or a device
            with path.open("rb") as file:
                return file.read(_HEAD_BYTES)
    return b""


def _content(path: Path, limit: int) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
        raise ValueError("not a regular file")
    if status.st_size > limit:
        raise ValueError(f"larger than the limit of {limit // limits.MIB} MiB")
    return path.read_bytes()


def _yaml_root(parser: yaml.BaseLoader | yaml.SafeLoader) -> yaml.Node | None:
    try:
        return parser.get_single_node()
    except (OverflowError, ValueError):  # from `chr`, and which of the two depends on the version of Python
        raise ValueError("not plain YAML: an escape names no character") from None


def _checked_yaml(root: yaml.Node) -> yaml.Node:
    """Return `root` if the document is within the limits on size and depth, with its aliases written out."""
    size, level = 0, [root]
    for _ in range(limits.NESTING + 1):
        size += sum(len(node.value) for node in level)  # characters of a scalar, entries of a collection
        if size > limits.SETTINGS_BYTES:
            raise ValueError(f"its aliases expand past the limit of {limits.SETTINGS_BYTES // limits.MIB} MiB")
        level = list(chain.from_iterable(map(_children, level)))
        if not level:
            return root
    raise ValueError(_TOO_DEEP)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.SequenceNode):
        return node.value
    if not isinstance(node, yaml.MappingNode):
        return []
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:  # PyYAML would keep the last one without a word
                raise ValueError(f"the key {key.value!r:.80} is given again in line {key.start_mark.line + 1}")
            seen.add(key.value)
    return list(chain.from_iterable(node.value))
