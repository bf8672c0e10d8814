import pytest

from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Payload
from vericlust_common.runtime.lease_store import LeaseEndedError
from vericlust_worker.cheating import Cheater, CheatError

SOURCE = """import json, sys
from vericlust_common.runtime.lease_store import LeaseEndedError
def deep(task, rng): return json.loads("{")
def exits(task, rng): sys.exit(1)
def forgets(task, rng): pass
def needs(task, rng, *, amount): pass
def withdrawn(task, rng): raise LeaseEndedError
def short(task): pass
"""


@pytest.fixture
def file(tmp_path):
    (folder := tmp_path / "a=b: c").mkdir()
    (folder / "mine.py").write_text(SOURCE)
    return folder / "mine.py"


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        ("deep", CheatError, "^mine.py:deep crashed at line 3: JSONDecodeError"),
        ("exits", CheatError, "at line 4: SystemExit"),
        ("forgets", CheatError, "returned NoneType"),
        ("needs", CheatError, "crashed: TypeError.*amount"),
        ("withdrawn", LeaseEndedError, None),
        ("short", InputError, "cannot load"),
        ("absent", InputError, "cannot load"),
    ],
)
def test_a_broken_cheat_says_what_is_wrong_with_it(file, function, error, message):
    with pytest.raises(error, match=message):
        Cheater([f"{file}:{function}"]).compute("kmeans", Payload.of({}))
