"""Install a program with neither root nor a conda installation. Arguments: PACKAGE FOLDER."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(package: str, prefix: Path) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], Path(sys.argv[2]).resolve()))
    # rattler's threads can outlive Python's shutdown, and crash a process that has succeeded.
    os._exit(0)
