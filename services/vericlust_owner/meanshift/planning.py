"""Everything that is decided before any encryption. Deterministic for a seed; needs no Pyfhel."""

import contextlib

import msgspec

from vericlust_common.errors import InputError
from vericlust_common.meanshift.spec import MeanShiftSpec, Mode
from vericlust_common.parcels import Array
from vericlust_owner.meanshift.fitting import SETTLED, UPLOAD_LIMIT, Fit, fit
from vericlust_owner.meanshift.procedure import Circuit
from vericlust_owner.meanshift.scene import Scene, validate_rows
from vericlust_owner.meanshift.survey import Candidate, Survey

_UNIT_SECONDS = 0.015
_LEAST_BYTES_PER_VALUE = 80
_ARBITRARY = 0.1


class Preview(msgspec.Struct, frozen=True, kw_only=True):
    """What a job would do and cost."""

    spec: MeanShiftSpec
    """The spec to submit: it names the chosen bandwidth, so that nobody searches again."""
    rows: int
    columns: int
    """How many are encrypted: fewer than the rows have, under `components`."""
    outliers: int
    candidates: list[Candidate]
    """By cluster count. The chosen one has the bandwidth of `spec`."""
    clusters: int
    mode: Mode
    recommended: Mode
    profile: str
    depth: int
    """The kernel's squarings."""
    rounds: int
    dusts: int
    upload_bytes: int
    memory_bytes: int
    """Of the largest process."""
    seconds: float
    """Rough CPU time of all processes together."""
    warnings: list[str]


class Admitted(msgspec.Struct, frozen=True):
    """The terms of an admitted job."""

    spec: MeanShiftSpec
    bandwidth: float
    circuit: Circuit


def preview(rows: Array, spec: MeanShiftSpec) -> Preview:
    """Raises InputError if the rows have no stable answer, or the job cannot be made to fit."""
    scene = _scene(rows, spec)
    survey = Survey(scene, spec.seed)
    warnings = []
    if spec.bandwidth is None:
        plateau, listed = survey.choose(spec.clusters)
        chosen = _fit_faithfully(scene, spec, plateau.bandwidths)
    else:
        chosen = fit(scene, spec, [spec.bandwidth])
        listed = [plateau := survey.at(chosen.circuit.kernel.bandwidth)]
        if plateau.clusters > 1 and not plateau.stable:
            warnings.append("The clusters at this bandwidth are not stable: they may be arbitrary.")
    if chosen.disagreement > SETTLED:
        warnings.append("This plan stops before mean-shift has settled on its clusters.")
    estimate, circuit = chosen.estimate, chosen.circuit
    return Preview(
        spec=msgspec.structs.replace(spec, bandwidth=chosen.bandwidth),
        rows=len(rows),
        columns=scene.points.shape[1],
        outliers=len(scene.outliers),
        candidates=[
            each.candidate(chosen.bandwidth if each is plateau else None) for each in listed
        ],
        clusters=chosen.clusters,
        mode=mode_of(spec),
        recommended=_recommended(scene, spec, chosen),
        profile=str(circuit.profile),
        depth=circuit.kernel.depth,
        rounds=circuit.climbs + chosen.exchanges,
        dusts=min(circuit.dusts, len(scene.dusts)),
        upload_bytes=round(estimate.upload_bytes),
        memory_bytes=round(max(estimate.worker_bytes, estimate.upload_bytes)),
        seconds=round(estimate.units * _UNIT_SECONDS, 1),
        warnings=warnings,
    )


def decide(rows: Array, spec: MeanShiftSpec) -> Admitted:
    """Make the choices that `preview` shows. Raises InputError as it does."""
    scene = _scene(rows, spec)
    if spec.bandwidth is None:
        plateau, _ = Survey(scene, spec.seed).choose(spec.clusters)
        chosen = _fit_faithfully(scene, spec, plateau.bandwidths)
    else:
        chosen = fit(scene, spec, [spec.bandwidth])
    return Admitted(spec, chosen.bandwidth, chosen.circuit)


def mode_of(spec: MeanShiftSpec) -> Mode:
    return "assisted" if spec.assisted else "one-shot"


def _scene(rows: Array, spec: MeanShiftSpec) -> Scene:
    spec.validate()
    if rows.ndim == 2:
        values = len(rows) * min(rows.shape[1], spec.components or rows.shape[1])
        if values * _LEAST_BYTES_PER_VALUE > UPLOAD_LIMIT:
            raise InputError(
                f"{values:,} values would exceed the upload limit of {UPLOAD_LIMIT / 1e9:g} GB once "
                "encrypted. Some 25 million fit: use fewer rows, or fewer columns with --components"
            )
    validate_rows(rows)
    return Scene.of(rows, spec.components, spec.seed)


def _fit_faithfully(scene: Scene, spec: MeanShiftSpec, bandwidths: list[float]) -> Fit:
    """As `fit`, for bandwidths that the user did not choose and so cannot be blamed for."""
    # Fitting again to the winner alone gives the circuit that its bandwidth gives when submitted.
    chosen = fit(scene, spec, [fit(scene, spec, bandwidths).bandwidth])
    if chosen.disagreement > _ARBITRARY and not spec.assisted:
        raise InputError(
            "the few rounds of one-shot mode do not settle on these rows' clusters, so nothing was "
            f"encrypted. Use --assisted, or go ahead anyway with --bandwidth {chosen.bandwidth:g}"
        )
    return chosen


def _recommended(scene: Scene, spec: MeanShiftSpec, chosen: Fit) -> Mode:
    """One-shot, which needs the least of the owner, unless it is worse or far dearer."""
    with contextlib.suppress(InputError):
        flipped = msgspec.structs.replace(spec, assisted=not spec.assisted)
        other = fit(scene, flipped, [chosen.bandwidth])
        one_shot, assisted = (other, chosen) if spec.assisted else (chosen, other)
        worse = one_shot.disagreement > max(SETTLED, assisted.disagreement)
        dearer = one_shot.estimate.units > max(1000, 2 * assisted.estimate.units)
        return "assisted" if worse or dearer else "one-shot"
    return mode_of(spec)
