"""Build a conda environment from environment.yml with no conda client: `create_env.py FILE PREFIX`."""

import asyncio
import os
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


async def create(environment_file: Path, prefix: Path) -> None:
    environment = yaml.safe_load(environment_file.read_bytes())
    records = await solve(
        environment["channels"], environment["dependencies"], virtual_packages=VirtualPackage.detect()
    )
    await install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]).resolve()))
    os._exit(0)  # rattler's threads outlive the call, and can crash an interpreter that is shutting down.
