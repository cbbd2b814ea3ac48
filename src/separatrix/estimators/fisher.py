"""Fisher's linear discriminant: a projection, and the Gaussian classifier on it."""

from dataclasses import KW_ONLY, field, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import HasMethods, StrOptions

from separatrix.diagnostics.canonical import canonical_of
from separatrix.estimators.fisher_options import (
    DEFAULT_TOL,
    check_request,
    checked_priors,
    estimated_sums,
    footprint,
    refuse_to_drop,
)
from separatrix.estimators.inputs import Footprint, Size, Training
from separatrix.estimators.linear import IncrementalClassifier
from separatrix.estimators.on_dask import by_block, refuse_width
from separatrix.estimators.parameters import NOT_NEGATIVE, SHARE, SHARED_CONSTRAINTS, with_parameters
from separatrix.estimators.weightless import placed, weighted_priors
from separatrix.matrix import threads
from separatrix.matrix.basis import Basis, far_rows, ordinary_rows
from separatrix.matrix.design import Design
from separatrix.matrix.distributed.rows import DistributedRows
from separatrix.matrix.scatter import ClassSums, class_sums, stacked
from separatrix.matrix.types import Array, Rows
from separatrix.models.gaussians import Gaussians, projected
from separatrix.models.hyperplanes import Hyperplanes
from separatrix.solvers import costs
from separatrix.solvers.closed_form import fisher
from separatrix.solvers.closed_form.within import TallWithin, WideWithin, Within
from separatrix.solvers.elimination import (
    Passes,
    Resolved,
    in_memory,
    resolved,
    summed,
    without_far_rows,
    without_scatter,
)
from separatrix.solvers.monitor import Monitor

_MOST_KEPT = 1_000_000  # The values that a fit adds to the model in case partial_fit follows.


@with_parameters
class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, IncrementalClassifier):
    """Project onto the directions that best part the classes, and classify there by Bayes's rule.

    Parameters
    ----------
    criterion : "determinant" or "trace": the ratio of scatter between classes to scatter within them
        that the directions maximise.
    n_components : the directions that `transform` gives; by default all, at most one fewer than the classes.
    priors : one probability for each class, in sorted order; by default the classes' shares of the weight.
    variance : "pooled" over the classes, or "per_class", which curves the boundary and leaves no `coef_`.
    shrinkage : None; a share from 0 to 1, towards a multiple of the identity; or "auto", towards the
        covariance's own diagonal, by an amount estimated from the data.
    store_covariance : keep `covariance_`, `within_scatter_`, `between_scatter_` and `total_scatter_`.
    covariance_estimator : in place of shrinkage, an object whose `fit` sets `covariance_`, for each class.
    solver : scikit-learn's "svd", "lsqr" or "eigen". The model is the same. As there, the last two imply
        `store_covariance`, here up to 1,000 columns.
    tol : no direction is dropped, so a value at which scikit-learn would drop more of them is refused.
    class_weight : None, "balanced" or a dict; multiplies the sample weights.
    n_jobs : the threads to use; all cores by default.

    Attributes
    ----------
    coef_, intercept_ : planes whose scores are log posteriors, up to a constant; log odds for two classes.
    scalings_, xbar_ : `transform(X)` is `(X - xbar_) @ scalings_`.
    criterion_ : the ratio that `scalings_` reach; infinite if a direction has no scatter within classes.
    explained_variance_ratio_ : each direction's share of the variance between classes.
    canonical_ : eigenvalues, loadings, canonical correlations and Wilks' tests, under the determinant ratio.
    means_, priors_, shrinkage_ : as used.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "criterion": [StrOptions({"determinant", "trace"})],
        "priors": ["array-like", None],
        "variance": [StrOptions({"pooled", "per_class"})],
        "shrinkage": [StrOptions({"auto"}), SHARE, None],
        "covariance_estimator": [HasMethods("fit"), None],
        "solver": [StrOptions({"svd", "lsqr", "eigen"})],
        "tol": [NOT_NEGATIVE],
        "store_covariance": ["boolean"],
    }
    _gives_probabilities = True
    scalings_: Array = field(init=False)
    sums_: ClassSums = field(init=False)
    basis_: dict[str, Any] = field(init=False)  # Of the `Basis` that the sums are in, if they needed one.
    held_rows_: tuple[Rows, Array, Array] = field(init=False)

    criterion: str = "determinant"
    _: KW_ONLY
    n_components: int | None = None
    priors: Any = None
    variance: str = "pooled"
    shrinkage: Any = None
    store_covariance: bool = False
    covariance_estimator: Any = None
    solver: str = "svd"
    tol: float = DEFAULT_TOL

    @by_block
    def transform(self, X: Any) -> Array:
        """Each row's place along the directions."""
        with threads.limit(self.n_jobs):
            return projected(self._new_rows(X), self.xbar_, self.scalings_)

    def decision_rule(self) -> Hyperplanes | Gaussians:
        if "coef_" in vars(self):
            return super().decision_rule()
        classes = self.class_centres_, self.class_covariances_, self._log_priors()
        return Gaussians(self.xbar_, self.class_axes_, *classes)

    @property
    def _has_planes(self) -> bool:
        return self.variance == "pooled"

    def _stores_scatter(self, width: int) -> bool:
        return self.store_covariance or (self.solver != "svd" and width**2 <= _MOST_KEPT)

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]

    def _footprint(self, size: Size) -> Footprint:
        return footprint(self, size, self._stores_scatter(size.n_columns))

    def _one_class_fit(self, width: int) -> dict[str, Any]:
        projection = {"xbar_": np.zeros(width), "scalings_": np.zeros((width, 0))}
        return super()._one_class_fit(width) | projection | {"priors_": np.ones(1)}

    def _among_classes(self, is_solved: Array) -> dict[str, Any]:
        if hasattr(self, "coef_"):
            wide: dict[str, Any] = super()._among_classes(is_solved)
        else:  # A prior of 0 keeps a class from winning.
            own = self.class_covariances_
            wide = {"class_covariances_": placed(own, is_solved, own[0])}
        if hasattr(self, "sums_"):
            names = ("counts", "means", "within")[: 2 + (len(self.sums_.within) > 1)]
            parts: dict[str, Any] = {name: placed(getattr(self.sums_, name), is_solved) for name in names}
            wide["sums_"] = replace(self.sums_, **parts)
        return wide

    def _fit(self, data: Training, monitor: Monitor) -> None:
        self._learn(data, None, monitor)
        self._drop_large_sums()

    def check_distributed(self) -> None:
        """Every other option runs on the classes' sums."""
        self._refuse_estimator("Dask data")

    def _refuse_estimator(self, use: str) -> None:
        if self.covariance_estimator is not None:
            raise ValueError(f"A covariance_estimator needs all the rows at once. For {use}, use shrinkage.")

    def _fit_distributed(self, data: DistributedRows, monitor: Monitor) -> None:
        refuse_width(self, data)
        check_request(self, *data.shape, len(data.classes), by_rows=False)
        self._forget_fit()
        within = self._tall(data.sum, len(data.classes), None)
        self._solve(within, data, monitor)
        if self._stores_scatter(data.shape[1]):
            self._store_scatter(within, self.sums_)
        self._drop_large_sums()

    def _drop_large_sums(self) -> None:
        if hasattr(self, "sums_") and self.sums_.within.size > _MOST_KEPT:
            del self.sums_
            self.__dict__.pop("basis_", None)

    def _partial_fit(self, data: Training, monitor: Monitor, is_first: bool) -> None:
        self._refuse_estimator("partial_fit")
        if hasattr(self, "held_rows_"):
            X, labels, weights = self.held_rows_
            labels, weights = np.append(labels, data.labels), np.append(weights, data.weights)
            X = stacked([X, data.X])
            data = replace(data, X=X, labels=labels, weights=weights, rows=np.arange(len(labels)))
        elif not is_first and not hasattr(self, "sums_"):
            has_one_class = not hasattr(self, "means_")
            kind = "in which only one class has weight" if has_one_class else "with this many columns"
            raise ValueError(
                f"fit keeps no sums of data {kind}, so partial_fit can't add to it. "
                "Give the first rows to partial_fit too."
            )
        basis = Basis(**self.basis_) if hasattr(self, "basis_") else None
        self._learn(data, Resolved(self.sums_, basis) if hasattr(self, "sums_") else None, monitor)
        if not hasattr(self, "sums_"):  # While rows are fewer than columns, they are the smaller record.
            self.held_rows_ = data.X.copy(), data.labels, data.weights

    def _learn(self, data: Training, earlier: Resolved | None, monitor: Monitor) -> None:
        (n, d), n_classes, each = data.X.shape, len(data.classes), self.variance == "per_class"
        by_rows = earlier is None and self.covariance_estimator is None and costs.factorises_rows((n, d))
        check_request(self, n, d, n_classes, by_rows)
        if earlier is not None:
            is_same = len(earlier.sums.within) == (n_classes if each else 1)
            if not is_same or (earlier.basis and self.shrinkage):
                name = "shrinkage" if is_same else "variance"
                raise ValueError(
                    f"{name} has changed since the earlier rows were seen. Fit again from the start."
                )
        self._forget_fit()
        within: Within
        if by_rows:
            if self.shrinkage == "auto" and (rows := ordinary_rows(data.X, data.labels)) is not None:
                data = data.take(rows)
            if self.criterion == "trace" and len(far := far_rows(data.X)):
                raise ValueError(
                    f"Row {data.rows[far[0]]} (counting from 0) holds a fill value, beside which the trace "
                    'ratio of wide data has no digits left. Remove it, or use criterion="determinant".'
                )
            has_units = self.shrinkage or self.criterion == "trace"
            basis = None if has_units else without_scatter(data.X, data.weights)
            design = Design.of(basis.rows(data.X) if basis else data.X)
            within = WideWithin(design, data.labels, data.weights, n_classes, self.shrinkage)
            within.basis = basis
        elif self.covariance_estimator is not None:
            self.sums_ = estimated_sums(self.covariance_estimator, data, each)
            within = TallWithin(self.sums_, None)
        else:
            within = self._tall(in_memory(data.X, data.labels, data.weights), n_classes, earlier)
        self._solve(within, data, monitor)
        if self._stores_scatter(d):
            sums = class_sums(design, data.labels, data.weights, n_classes) if by_rows else self.sums_
            self._store_scatter(within, sums)

    def _tall(self, passes: Passes, n_classes: int, earlier: Resolved | None) -> TallWithin:
        """Keep the sums of these rows and any earlier ones, in a basis that loses no digits."""
        if self.shrinkage == "auto":  # A row of fill values would make the diagonal, and drown the rest.
            passes = without_far_rows(passes)
        found = first = summed(passes, n_classes, self.variance == "per_class", earlier)
        within = TallWithin(first.sums, self.shrinkage, first.basis)
        if not within.is_sound and (found := resolved(passes, first, earlier)) is not first:
            within = TallWithin(found.sums, None, found.basis)
        self.sums_ = found.sums
        if found.basis:
            self.basis_ = vars(found.basis)
        return within

    def _solve(self, within: Within, data: Training | DistributedRows, monitor: Monitor) -> None:
        self.means_, self.shrinkage_ = within.means, within.shrinkage
        self.priors_ = checked_priors(self, weighted_priors(self.priors, data), within.counts)
        self.xbar_ = within.mean + self.priors_ @ within.offsets
        self._set_rule(within, rule := self._find_directions(within, monitor))
        is_classical = self.criterion == "determinant" and not (within.shrinkage or rule.n_perfect)
        if is_classical and isinstance(within, TallWithin) and len(rule.ratios):
            weights = data.weights if isinstance(data, Training) else np.array(data.least_weight)
            self.canonical_ = canonical_of(within, rule, weights, (data.class_weights != 1).any())
        if self.solver == "svd" and self.tol > DEFAULT_TOL:
            refuse_to_drop(within, self.explained_variance_ratio_, self.tol)
        if within.basis:
            self._to_raw(within.basis)

    def _to_raw(self, basis: Basis) -> None:
        """Restate in the units of X a model that was fitted in a basis."""
        name = "class_axes_" if self.variance == "per_class" else "scalings_"
        W = getattr(self, name)
        places = basis.to_raw(np.column_stack([-self.xbar_ @ W, W.T]))
        self.means_, self.xbar_ = basis.points(self.means_), basis.points(self.xbar_)
        self.scalings_ = basis.mixes @ self.scalings_
        setattr(self, name, W := np.ascontiguousarray(places[:, 1:].T))
        if (abs(self.xbar_) @ abs(W) > 1e6 * (1 + abs(basis.origin) @ abs(W))).any():
            # A mean of fill values can't be projected. A nearer point has the same place.
            self.xbar_ = basis.origin - np.linalg.lstsq(W.T, places[:, 0] + basis.origin @ W)[0]
        if hasattr(self, "coef_"):
            planes = basis.to_raw(np.column_stack([self.intercept_, self.coef_]))
            self.intercept_, self.coef_ = planes[:, 0].copy(), np.ascontiguousarray(planes[:, 1:])

    def _log_priors(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.priors_)

    def _find_directions(self, within: Within, monitor: Monitor) -> fisher.Discriminant:
        """Set the projection, and return the discriminant to classify with."""
        k = self.n_components or int(np.count_nonzero(within.counts)) - 1
        if self.criterion == "trace":
            found = fisher.trace_ratio(within, k, monitor)
            self.scalings_, self.convergence_ = found.directions, found.convergence
            self.criterion_ = np.inf if found.n_perfect else -found.convergence.objective
            spreads = within.counts @ (within.offsets @ self.scalings_) ** 2
            offsets = within.basis.covectors(within.offsets) if within.basis else within.offsets
            self.explained_variance_ratio_ = spreads / (within.counts @ (offsets**2).sum(axis=1) or 1)
            return fisher.discriminant_on(within, found)
        rule = fisher.determinant_ratio(within)
        self.scalings_ = np.ascontiguousarray(rule.directions[:, :k])
        with np.errstate(over="ignore"):
            product = float(np.prod(rule.ratios[:k])) if len(rule.ratios) else 0.0
        self.criterion_ = np.inf if rule.n_perfect else product
        self.explained_variance_ratio_ = rule.ratios[:k] / rule.ratios.sum()
        return rule

    def _set_rule(self, within: Within, rule: fisher.Discriminant) -> None:
        if self.variance == "per_class":
            self.class_axes_ = rule.directions
            self.class_centres_ = (within.offsets - self.priors_ @ within.offsets) @ rule.directions
            self.class_covariances_ = fisher.class_covariances(within, rule.directions)
            return
        coef = rule.coef
        intercept = self._log_priors() - np.einsum("kj,kj->k", coef, within.offsets) / 2
        if len(coef) == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        self.coef_, self.intercept_ = np.ascontiguousarray(coef), intercept - coef @ within.mean

    def _store_scatter(self, within: Within, sums: ClassSums) -> None:
        scatter, offsets = sums.within.sum(axis=0), within.offsets
        if basis := within.basis:
            scatter, offsets = basis.covectors(basis.covectors(scatter).T), basis.covectors(offsets)
        self.within_scatter_, self.between_scatter_ = scatter, (offsets.T * within.counts) @ offsets
        self.total_scatter_ = self.within_scatter_ + self.between_scatter_
        self.covariance_ = (1 - within.shrinkage) / within.total * scatter + np.diag(within.ridge)
