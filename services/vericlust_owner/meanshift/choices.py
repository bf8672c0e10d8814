"""Choose a job's bandwidth and circuit, in plaintext. Deterministic for a seed; needs no Pyfhel."""

import contextlib
from functools import partial
from typing import NamedTuple

import msgspec

from vericlust_common.errors import Advice, InputError, Parts
from vericlust_common.kmeans.validation import check_values
from vericlust_common.meanshift.spec import MeanShiftSpec, Mode
from vericlust_common.protocol.payloads import Array
from vericlust_owner.meanshift.bandwidth_search import (
    Candidate,
    Plateau,
    plateau_at,
    search_bandwidths,
)
from vericlust_owner.meanshift.fitting import LABEL_TOLERANCE, UPLOAD_LIMIT, Fit, fit
from vericlust_owner.meanshift.prepared_data import PreparedData
from vericlust_owner.meanshift.procedure import labels_apart
from vericlust_owner.meanshift.refusals import NoStableAnswerError, limit_passed, refusal
from vericlust_owner.meanshift.trials import TrialRunner

_UNIT_SECONDS = 0.015
_LEAST_BYTES_PER_VALUE = 80
_ARBITRARY = 0.1
_FALLBACK_COMPONENTS = 3


class Preview(msgspec.Struct, frozen=True, kw_only=True):
    """What a job would do and cost."""

    spec: MeanShiftSpec
    """With the bandwidth and components that were chosen."""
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
    exchanges: int
    dusts: int
    upload_bytes: int
    download_bytes: int
    memory_bytes: int
    """Of the largest process."""
    seconds: float
    """Rough CPU time of all processes together."""
    warnings: list[str]


class Choices(NamedTuple):
    """Everything that is decided about a job before it is encrypted."""

    spec: MeanShiftSpec
    """With the bandwidth and components in use."""
    data: PreparedData
    fit: Fit
    plateaus: list[Plateau]
    """The chosen one first, and no other if the user gave the bandwidth."""


def choose(rows: Array, spec: MeanShiftSpec) -> Choices:
    """Choose the bandwidth, unless it is given, and the circuit.

    Raises InputError if the rows have no stable answer, or the job cannot be made to fit.
    """
    data = _prepare_data(rows, spec)
    if spec.bandwidth is not None:
        given = fit(data, spec, [spec.bandwidth])
        plateau = plateau_at(TrialRunner(data, spec.seed), given.circuit.kernel.bandwidth)
        return Choices(spec, data, given, [plateau])
    try:
        return _search(data, spec)
    except NoStableAnswerError:
        # In many dimensions all rows are far apart, and a density says little.
        if spec.components is None and rows.shape[1] > _FALLBACK_COMPONENTS + 1:
            projected = msgspec.structs.replace(spec, components=_FALLBACK_COMPONENTS)
            with contextlib.suppress(InputError):
                return _search(_prepare_data(rows, projected), projected)
        raise


def preview(rows: Array, spec: MeanShiftSpec) -> Preview:
    """Say what a job would do and cost, without encrypting. Raises InputError as `choose` does."""
    choices = choose(rows, spec)
    data, chosen, circuit = choices.data, choices.fit, choices.fit.circuit
    first, *others = choices.plateaus
    candidates = [first.candidate(chosen.bandwidth), *(each.candidate() for each in others)]
    return Preview(
        spec=choices.spec,
        rows=len(rows),
        columns=data.points.shape[1],
        outliers=len(data.outliers),
        candidates=sorted(candidates, key=lambda each: each.clusters),
        clusters=chosen.clusters,
        mode=mode_of(spec),
        recommended=_recommended(data, spec, chosen),
        profile=str(circuit.profile),
        depth=circuit.kernel.depth,
        rounds=circuit.climbs + chosen.shifts,
        exchanges=chosen.shifts + labels_apart(spec, circuit),
        dusts=min(circuit.dusts, len(data.dusts)),
        upload_bytes=round(chosen.estimate.upload_bytes),
        download_bytes=round(chosen.estimate.download_bytes),
        memory_bytes=round(max(chosen.estimate.worker_bytes, chosen.estimate.owner_bytes)),
        seconds=round(chosen.estimate.units * _UNIT_SECONDS, 1),
        warnings=warnings_about(choices, spec),
    )


def warnings_about(choices: Choices, asked: MeanShiftSpec) -> list[str]:
    """List the caveats about these choices. The preview prints them, and the receipt holds them."""
    plateau, chosen, basis = choices.plateaus[0], choices.fit, choices.data.transform.basis
    warnings = []
    if basis is not None:
        columns, components = basis.shape
        kept = f"first {components} principal components"
        if components == 1:
            kept = "first principal component"
        warnings.append(
            f"All {columns} columns give no stable answer, so this job clusters their {kept}."
            if asked.components is None
            else f"This job clusters only the {kept} of the {columns} columns."
        )
    if plateau.scattered and (limit := limit_passed(choices.data)):
        warnings.append(f"Some clusters may be missed, because {limit.problem}.")
    elif plateau.scattered:
        warnings.append(
            "This bandwidth is so narrow that most starting points find a mode of their own, "
            "so the clusters may be arbitrary."
        )
    elif plateau.clusters > 1 and not plateau.stable:
        warnings.append("The clusters at this bandwidth are not stable, and may be arbitrary.")
    if asked.bandwidth is not None and asked.clusters is not None:
        warnings.append("The bandwidth is given, so the hint at a number of clusters is not used.")
    if chosen.clusters != plateau.clusters:
        warnings.append(
            f"At this bandwidth, the number of clusters is {plateau.clusters} for exact mean-shift "
            f"on a sample, and {chosen.clusters} for a rehearsal of this job."
        )
    if chosen.disagreement > LABEL_TOLERANCE:
        warnings.append("The plan stops before mean-shift has settled on its clusters.")
    return warnings


def mode_of(spec: MeanShiftSpec) -> Mode:
    return "assisted" if spec.assisted else "one-shot"


def validate(rows: Array, spec: MeanShiftSpec) -> None:
    """Check the spec, the job's size and the values, in one pass. Raises InputError."""
    spec.validate()
    if rows.ndim == 2:
        values = len(rows) * min(rows.shape[1], spec.components or rows.shape[1])
        if values * _LEAST_BYTES_PER_VALUE > UPLOAD_LIMIT:
            raise InputError(
                f"{values:,} values would encrypt to more than the upload limit of "
                f"{UPLOAD_LIMIT / 1e9:g} GB. Some 25 million fit: use fewer rows, "
                "or fewer columns with ",
                Advice("components"),
            )
    check_values(rows)


def _prepare_data(rows: Array, spec: MeanShiftSpec) -> PreparedData:
    validate(rows, spec)
    return PreparedData.of(rows, spec.components, spec.seed)


def _search(data: PreparedData, spec: MeanShiftSpec) -> Choices:
    plateaus = search_bandwidths(
        TrialRunner(data, spec.seed), spec.clusters, partial(_options_for, data, spec)
    )
    # Fitting again to the winner alone gives the circuit that its bandwidth gives when submitted.
    chosen = fit(data, spec, [fit(data, spec, plateaus[0].bandwidths).bandwidth])
    if chosen.disagreement > _ARBITRARY and not spec.assisted:
        raise _unsettled(data, spec, chosen)
    return Choices(
        msgspec.structs.replace(spec, bandwidth=chosen.bandwidth), data, chosen, plateaus
    )


def _unsettled(data: PreparedData, spec: MeanShiftSpec, chosen: Fit) -> NoStableAnswerError:
    problem = "the few rounds of one-shot mode do not settle on these rows' clusters"
    with contextlib.suppress(InputError):
        assisted = msgspec.structs.replace(spec, assisted=True)
        if fit(data, assisted, [chosen.bandwidth]).disagreement <= _ARBITRARY:
            return NoStableAnswerError(
                f"{problem}, so nothing was encrypted. Use ", Advice("assisted", True)
            )
    offer = f"{chosen.clusters} clusters: ", Advice("bandwidth", chosen.bandwidth)
    return NoStableAnswerError(*refusal(problem, [offer] * (chosen.clusters > 1)))


def _options_for(data: PreparedData, spec: MeanShiftSpec, candidate: Candidate) -> Parts:
    """Say which options make a job find this candidate's clusters; none, if it finds only one.

    Unstable clusters converge slowly, so the few rounds of a circuit may give another count.
    """
    option, counts = Advice("bandwidth", candidate.bandwidth), []
    with contextlib.suppress(InputError):
        for assisted in dict.fromkeys([spec.assisted, True]):
            variant = msgspec.structs.replace(spec, assisted=assisted)
            counts.append(fit(data, variant, [candidate.bandwidth]).clusters)
            if counts[-1] == candidate.clusters:
                return (option, " ", Advice("assisted", True)) if assisted else (option,)
    if not counts or counts[0] == 1:
        return ()
    return option, f" (the encrypted job would find {counts[0]})"


def _recommended(data: PreparedData, spec: MeanShiftSpec, chosen: Fit) -> Mode:
    """Recommend one-shot mode, which asks least of the owner, unless it is worse or far dearer."""
    with contextlib.suppress(InputError):
        flipped = msgspec.structs.replace(spec, assisted=not spec.assisted)
        other = fit(data, flipped, [chosen.bandwidth])
        one_shot, assisted = (other, chosen) if spec.assisted else (chosen, other)
        worse = one_shot.disagreement > max(LABEL_TOLERANCE, assisted.disagreement)
        dearer = one_shot.estimate.units > max(1000, 2 * assisted.estimate.units)
        return "assisted" if worse or dearer else "one-shot"
    return mode_of(spec)
