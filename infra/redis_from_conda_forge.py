"""Install Redis into the given folder, with neither root nor a conda installation."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(prefix: Path) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["redis-server>=7"], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).resolve()))
