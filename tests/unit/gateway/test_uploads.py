"""How a request's body becomes files, and which options it can have."""

import inspect
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vericlust import InputError
from vericlust.cli.kmeans import kmeans
from vericlust.cli.meanshift import meanshift
from vericlust.reading.parts import find_parts
from vericlust_gateway.scratch import scratch_folder
from vericlust_gateway.uploads import Upload
from vericlust_gateway.v1 import options

quickly = settings(max_examples=60, deadline=None, derandomize=True)
names = st.lists(
    st.sampled_from([*"/\\.:*?[]@-\0é\U00020000", "..", "s3://", "a.csv", "x" * 200])
).map("".join)


def form(files):
    request = httpx.Request("POST", "http://localhost", files=files)
    return request.headers["content-type"], request.read()


@quickly
@given(st.lists(st.tuples(names, st.binary()), min_size=1, max_size=4), st.integers(1, 300))
def test_a_forms_files_arrive_whole_and_in_order_however_it_is_cut(files, step):
    content_type, body = form([("data", each) for each in files])
    with closing(Upload(content_type, "", ["data"])) as upload:
        for start in range(0, len(body), step):
            upload.feed(body[start : start + step])
        upload.finish()
        paths = list(map(Path, upload.paths("data")))
        assert [path.read_bytes() for path in paths] == [contents for _, contents in files]
    assert not paths[0].parent.exists()


@quickly
@given(names, names.filter(lambda part: part and part.isprintable()))
def test_the_reader_finds_the_upload_and_nothing_else(filename, part):
    with closing(Upload("", filename, ["data"])) as upload:
        upload.feed(b"1,2\n")
        upload.finish()
        (found,) = find_parts(upload.paths("data", part))
        assert (Path(found.path).read_bytes(), found.member) == (b"1,2\n", part)
        assert Path(found.path).parents[1] == Path(tempfile.gettempdir())


@pytest.mark.parametrize(
    ("fields", "cut", "cause"),
    [
        (["data"], 10, "ends before"),
        (["k"], 0, "options go in the query"),
        (["init"] * 2, 0, "several"),
    ],
)
def test_a_bad_form_is_refused(fields, cut, cause):
    content_type, body = form([(field, ("a.csv", b"1\n2\n")) for field in fields])
    with closing(Upload(content_type, "", ["data", "init"])) as upload:

        def receive():
            upload.feed(body[: len(body) - cut])
            upload.finish()

        with pytest.raises(InputError, match=cause):
            receive()


def test_a_start_deletes_a_killed_gateways_files_and_not_a_running_ones(tmp_path):
    (tmp_path / f"vericlust-gateway-{'0' * 16}" / "upload").mkdir(parents=True)
    with scratch_folder(tmp_path) as running, scratch_folder(tmp_path) as starting:
        assert set(tmp_path.iterdir()) == {running, starting}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "query"), [(kmeans, options.KMEANS), (meanshift, options.MEANSHIFT)]
)
def test_every_option_of_the_command_is_offered_or_has_its_counterpart(command, query):
    in_the_request = {"data", "weights", "id_column", "idempotency_key"}
    of_the_result = {"out", "format", "distances", "annotate", "as_json"}
    of_the_client = {"deployment", "detach", "threads", "each", "dry_run"}
    offered = {each["name"] for each in query.parameters}
    assert inspect.signature(command).parameters.keys() - offered <= (
        in_the_request | of_the_result | of_the_client
    )
