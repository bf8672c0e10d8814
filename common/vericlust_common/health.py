"""A file whose age tells a container's health check that the service still works."""

from pathlib import Path

from vericlust_common import logs
from vericlust_common.errors import InputError


class HealthFile:
    """The file that a service touches while it works. Without a path, it does nothing."""

    def __init__(self, path: Path | None) -> None:
        if path and not path.parent.is_dir():
            raise InputError(f"--health-file: {path.parent} is not a folder")
        self._path = path
        self._failing = False

    def touch(self) -> None:
        """Update the file's time. A full disk is only logged: it must not stop the service."""
        try:
            if self._path:
                self._path.touch()
            self._failing = False
        except OSError as error:
            if not self._failing:
                logs.warning("health.unwritable", detail=str(error))
            self._failing = True
