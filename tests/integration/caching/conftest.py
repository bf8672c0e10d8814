import os

import pytest

from tests.paths import ROOT


@pytest.fixture(scope="module", autouse=True)
def _sums_kind_installed(tmp_path_factory):
    """Services find the kind as they would that of any installed package."""
    site = tmp_path_factory.mktemp("site")
    (package := site / "sums-1.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: sums\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[vericlust.kinds]\nsums = tests.integration.caching.sums_kind:KIND\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", f"{site}{os.pathsep}{ROOT}", prepend=os.pathsep)
        yield
