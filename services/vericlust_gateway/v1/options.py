"""A job's options as query parameters. They are the command line's own, with `_` for `-`."""

import inspect
from collections.abc import Iterable
from typing import Annotated, Any, get_args, get_origin

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BeforeValidator, Field, ValidationError, create_model

from vericlust.cli.data import DataOptions
from vericlust.cli.submitting import RunOptions
from vericlust.results.sources import Reading
from vericlust.sweeps.candidates import parse_k
from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.parameters import Help
from vericlust_common.protocol.records import JobOptions
from vericlust_gateway.v1.routing import Strict

Given = dict[str, Any]
"""The options that a request has set."""
_Fields = dict[str, Any]


def _fields(source: type, names: Iterable[str]) -> _Fields:
    """Some fields of a job's spec or of a command's dataclass, as pydantic takes them."""
    fields, parameters = {}, inspect.signature(source).parameters
    for name in names:
        kind, about = parameters[name].annotation, None
        if get_origin(kind) is Annotated:
            kind, about = get_args(kind)
        described: dict[str, Any]
        if isinstance(about, Help):
            described = {"description": about.text, "ge": about.minimum, "le": about.maximum}
        else:
            described = {"description": about and about.help}
        alias = "id" if name == "id_column" else name
        fields[alias] = kind, Field(parameters[name].default, **described)
    return fields


def _text(description: str) -> tuple[Any, Any]:
    return str | None, Field(None, description=description)


def _one_k(text: str) -> int:
    if not isinstance(k := parse_k(text), int):
        raise InputError("it must be one number here; `vericlust kmeans` can choose among several")
    return k


# These are named one by one, so that an option which names a file cannot slip in.
_READING = _fields(
    DataOptions,
    [
        "columns",
        "id_column",
        "missing",
        "na_values",
        "scale",
        "header",
        "separator",
        "decimal",
        "encoding",
        "keep_totals",
    ],
)
_FILE = {
    "part": _text("The sheet, array or column of the data, as in FILE:NAME."),
    "filename": _text("What to call a body that is no form. Only fvecs files need it."),
}
_PLACEMENT = _fields(RunOptions, ["pool", "avoid_pool"])
_JOB = {
    "dataset": _text("Run on this dataset, and send no data."),
    **_fields(RunOptions, ["deadline", "max_attempts", "priority", "name"]),
    **_PLACEMENT,
    **_READING,
    **_FILE,
}
_KMEANS = {
    "k": (
        Annotated[int, Field(ge=1), BeforeValidator(_one_k)],
        Field(description="The number of clusters."),
    ),
    **_fields(KMeansSpec, [each for each in KMeansSpec.__struct_fields__ if each != "k"]),
    "n_init": (
        str,
        Field(
            "auto",
            pattern="^(auto|[0-9]{1,9})$",
            description="Keep the best of so many starts. auto is up to 10, as many as are cheap.",
        ),
    ),
    "weights_part": _text(
        "The column of weights: in the file `weights` or, without one, in the data."
    ),
    "init_part": _text("The sheet or array in the file `init`."),
}
_MEANSHIFT = {
    **_fields(MeanShiftSpec, MeanShiftSpec.__struct_fields__),
    "show_rows": (bool, Field(False, description="Plot individual rows in the report.")),
}


class QueryOptions:
    """Parses and describes a route's options.

    FastAPI's own query models look at every field in each request, which for these many would be a
    sixth of the gateway's work on a small job.
    """

    def __init__(self, fields: _Fields) -> None:
        self._model = create_model("Options", __base__=Strict, **fields)
        schema = self._model.model_json_schema()
        self.parameters = [
            {
                "name": name,
                "in": "query",
                "required": name in schema.get("required", ()),
                "description": described.get("description", ""),
                "schema": _query_schema(described, schema.get("$defs", {})),
            }
            for name, described in schema["properties"].items()
        ]
        schemas = {each["name"]: each["schema"] for each in self.parameters}
        self._lists = {name for name in schemas if schemas[name]["type"] == "array"}
        self._choices = {name for name in schemas if "enum" in schemas[name]}

    def parse(self, request: Request) -> Given:
        """Raises InputError or RequestValidationError."""
        values: Given = {}
        for name, text in request.query_params.multi_items():
            if "\0" in text:  # No command line can hold one, so nothing further on expects it.
                raise InputError(f"{name} holds a NUL character")
            if name in self._lists:
                values.setdefault(name, []).append(text)
            elif name in values:
                raise InputError(f"{name} is given twice")
            else:
                values[name] = text.lower() if name in self._choices else text
        try:
            return self._model.model_validate(values).model_dump(exclude_defaults=True)
        except ValidationError as error:
            faults = [{**each, "loc": ("query", *each["loc"])} for each in error.errors()]
            raise RequestValidationError(faults) from error


def _query_schema(field: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """A field's JSON schema, in one piece and without null, which no query can hold."""
    named = definitions.get(field.get("$ref", "").rpartition("/")[2], {})
    whole = named | field | field.get("anyOf", [{}])[0]
    dropped = {"$ref", "anyOf", "title", "description"}
    return {key: value for key, value in whole.items() if key not in dropped and value is not None}


KMEANS = QueryOptions(_KMEANS | _JOB)
MEANSHIFT = QueryOptions(_MEANSHIFT | _JOB)
DATASET = QueryOptions(_PLACEMENT | _READING | _FILE)


def reading_of(given: Given) -> Reading:
    """Raises InputError."""
    chosen = {
        "id_column" if name == "id" else name: given[name] for name in _READING if name in given
    }
    return DataOptions([], **chosen).reading()


def require_no_reading(given: Given) -> None:
    """For a job on a dataset. Raises InputError."""
    if named := given.keys() & {*_READING, *_FILE}:
        raise InputError(
            f"{min(named)} cannot be used with a dataset, which was read when it was added"
        )


def job_options_of(given: Given, idempotency_key: str | None) -> JobOptions:
    """Raises InputError."""
    names = given.keys() & {"deadline", "max_attempts", "priority", "name", *_PLACEMENT}
    chosen = {name: given[name] for name in names}
    return RunOptions(idempotency_key=idempotency_key, **chosen).job_options()


def spec_fields(given: Given, spec: type[KMeansSpec | MeanShiftSpec]) -> Given:
    return {name: given[name] for name in spec.__struct_fields__ if name in given}
