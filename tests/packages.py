"""Job kinds from packages that are not really installed."""

from types import SimpleNamespace

from vericlust_common.protocol.payloads import Payload


def install(folder, name, kind):
    """Make the folder look as if a package that adds this kind were installed in it."""
    (info := folder / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[vericlust.kinds]\n{name} = {kind}\n")
    return str(folder)


def job(numbers, kind="sort"):
    """A job of the toy kind, in the form that `Client.submit` takes."""
    request = Payload.of({"kind": kind}, numbers=numbers)
    return SimpleNamespace(
        request=lambda sharded=False: request, rows=numbers, attachment=None, dataset=""
    )
