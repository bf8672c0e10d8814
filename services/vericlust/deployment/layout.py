"""Where things lie in a deployment's folder."""

from dataclasses import dataclass
from pathlib import Path

from vericlust_common.errors import InputError
from vericlust_common.protocol.endpoint import refuse_address

OWNER = "owner.toml"
VERIFIER = "verifier.toml"
GATEWAY = "gateway.toml"
CLIENT = "client.toml"
SETTINGS = "settings.toml"
PUBLIC_KEYS = "public-keys.json"
COMPOSE_ENVIRONMENT = "compose.env"
STATE = "state"
STARTED = "started"
ROTATION = "rotation"
ISSUED = "issued"


def find_file(path: str | Path, name: str) -> Path:
    """`path` itself, or the file `name` in it if it is a folder. Raises InputError."""
    refuse_address(path)
    path = Path(path).expanduser()
    found = path / name if path.is_dir() else path
    if not found.exists():
        raise InputError(f"{found} does not exist; `vericlust init DIR` makes a deployment")
    return found


@dataclass(frozen=True)
class DeploymentPaths:
    """The paths in one deployment's folder."""

    root: Path

    @property
    def redis(self) -> Path:
        return self.root / "redis"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    def pool(self, name: str) -> Path:
        return self.root / "pools" / f"{name}.toml"

    def pool_names(self) -> list[str]:
        return sorted(path.stem for path in (self.root / "pools").glob("*.toml"))
