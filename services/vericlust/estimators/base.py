"""What the estimators share: reading rows, building a spec, and keeping a result."""

from __future__ import annotations

from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClusterMixin,
)
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from vericlust.arrays import as_rows, require_numeric_columns
from vericlust.jobs import Outcome
from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.receipts import Receipt
from vericlust_common.protocol.records import JobOptions

RandomState = int | np.random.RandomState | None
Spec = TypeVar("Spec", KMeansSpec, MeanShiftSpec)


class CheckedClusterer(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Holds a path to its deployment and never a key, so it pickles without secrets."""

    deployment: str | Path | None
    threads: int | None
    options: JobOptions | None = None
    """The default serves a model that an earlier release pickled."""
    random_state: RandomState

    labels_: Array
    cluster_centers_: Array
    receipt_: Receipt

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def _rows(self, X: Any, *, fitting: bool = False) -> Array:
        if fitting:
            # Nothing of an earlier fit may outlive a fit that fails.
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
        else:
            check_is_fitted(self)
        if isinstance(X, str) and X.startswith("@"):
            raise InputError(f"an estimator takes rows; for a dataset, use run(Job(spec, {X!r}))")
        require_numeric_columns(X)
        # The owner looks at every value anyway, and names the cell that it refuses.
        rows = validate_data(
            self,
            X,
            reset=fitting,
            accept_sparse=["csr", "csc", "coo"] if get_tags(self).input_tags.sparse else False,
            dtype=[np.float64, np.float32, np.float16],
            order="C",
            ensure_all_finite=not fitting,
        )
        return as_rows(rows)

    def _seed(self) -> int:
        """A whole number is the seed itself, so that it gives what `--seed` gives."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _spec(self, spec_type: type[Spec], **translated: Any) -> Spec:
        """Build a spec from the parameters that have its fields' names, and from `translated`."""
        given = self.get_params(deep=False) | {"seed": self._seed()} | translated
        return spec_type(
            **{name: given[name] for name in spec_type.__struct_fields__ & given.keys()}
        )

    def _keep(self, outcome: Outcome) -> None:
        """Raises RejectedError, and then keeps only the receipt."""
        self.receipt_ = outcome.receipt
        self.cluster_centers_ = outcome.centers.copy()
        self.labels_ = outcome.labels.copy()
