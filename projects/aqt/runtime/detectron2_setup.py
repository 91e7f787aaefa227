"""Finds Detectron2, and installs it. It is not on PyPI, so aqt cannot list it as a dependency.

The source is conda-forge's build of release 0.6. Only its Python files are taken, which suit any Python and PyTorch.
"""

import shutil
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

from aqt.runtime.errors import InputError

HOW_TO_INSTALL = "aqt needs Detectron2, which is not on PyPI. Install it with: aqt install-detectron2"

_CHANNEL = "conda-forge"
_PACKAGE = "detectron2 ==0.6 cpu_py312hb2e3543_17"
_SHA256 = "dd36f23f76022c9167b60bd8660d040a84f27f6782fdfb24359fad468b661583"
_DIST_INFO = "detectron2-0.6.dist-info"


def find_detectron2() -> Path | None:
    """The folder that `import detectron2` would load, without importing it."""
    spec = find_spec("detectron2")
    # Any folder of that name in the working directory, such as a git clone, is found too, but has no origin.
    if spec is None or spec.origin is None:
        return None
    return Path(spec.origin).parent


def install_detectron2() -> Path:
    """Download the pinned Detectron2 into this Python's environment, and return its folder."""
    import asyncio  # Here, since it would take most of the time of `import aqt`.

    site_packages = Path(sysconfig.get_path("purelib"))
    try:
        # On the same file system, so that the package appears whole or not at all.
        with tempfile.TemporaryDirectory(dir=site_packages, prefix=".detectron2-") as scratch:
            asyncio.run(_download(Path(scratch)))
            install_unpacked(Path(scratch), site_packages)
    except OSError as error:
        raise InputError(f"Cannot install Detectron2 into {site_packages}: {error.strerror}.") from None
    return site_packages / "detectron2"


async def _download(folder: Path) -> None:
    from rattler import Client, Gateway
    from rattler.package_streaming import download_and_extract

    try:
        results = await Gateway().query([_CHANNEL], ["linux-64"], [_PACKAGE], recursive=False)
        (record,) = (record for records in results for record in records)
        sha256, _md5 = await download_and_extract(Client.default_client(), record.url, folder)
    except Exception as error:  # rattler's errors have no base class of their own.
        raise InputError(f"Cannot download Detectron2 from {_CHANNEL}: {error}") from None
    if sha256.hex() != _SHA256:
        raise InputError(f"The Detectron2 that {_CHANNEL} sent has the SHA-256 {sha256.hex()}, not {_SHA256}.")


def install_unpacked(unpacked: Path, site_packages: Path) -> None:
    """Move Detectron2 from an unpacked conda package to `site_packages`, where pip and uv can list and remove it."""
    (package,) = unpacked.glob("lib/python*/site-packages/detectron2")
    for cache in list(package.rglob("__pycache__")):
        shutil.rmtree(cache)
    for extension in package.glob("_C.*.so"):
        extension.unlink()
    (package / "_C.py").write_text('"""Stands in for the compiled extension, which aqt does not use."""\n')

    # So that a program may import Detectron2 before aqt.
    shutil.copy(Path(__file__).with_name("torchscript.py"), package / "_torchscript.py")
    init = package / "__init__.py"
    init.write_bytes(b"from . import _torchscript\n" + init.read_bytes())

    # The package's own metadata pins tools that it never imports, such as a formatter of 2021.
    dist_info = unpacked / _DIST_INFO
    shutil.copytree(package.with_name(_DIST_INFO) / "licenses", dist_info / "licenses")
    (dist_info / "METADATA").write_text("Metadata-Version: 2.4\nName: detectron2\nVersion: 0.6\nLicense: Apache-2.0\n")
    (dist_info / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    (dist_info / "INSTALLER").write_text("aqt\n")
    rows = [f"{_DIST_INFO}/RECORD,,\n"]
    for folder in (package, dist_info):
        rows += [f"{file.relative_to(folder.parent).as_posix()},,\n" for file in folder.rglob("*") if file.is_file()]
    (dist_info / "RECORD").write_text("".join(rows))

    for folder in (dist_info, package):
        # What an uninstall left behind, such as compiled files, would be in the way.
        shutil.rmtree(site_packages / folder.name, ignore_errors=True)
        folder.rename(site_packages / folder.name)
