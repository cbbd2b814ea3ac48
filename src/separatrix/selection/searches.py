"""Classifiers that choose their own C by cross-validation, and are then fitted to all the rows."""

from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from separatrix.diagnostics.inference import Inference
from separatrix.estimators.base import l1_share
from separatrix.estimators.inputs import Training
from separatrix.estimators.linear_svc import LinearSVC
from separatrix.estimators.logistic import LogisticRegression, OneNumber
from separatrix.estimators.parameters import with_parameters
from separatrix.estimators.svc import SVC
from separatrix.estimators.svm.gamma import scale_gamma
from separatrix.matrix.storage import in_single_precision
from separatrix.matrix.types import Array, Rows
from separatrix.selection.grid import Search, Trial
from separatrix.selection.searching import GRID, Searching, grid_values
from separatrix.solvers.result import Convergence, combined

_MOST_KEPT = 5_000_000  # The values that `coefs_paths_` may add to a model unasked.
_AVERAGED = "The coefficients are a mean of the folds' best fits, and no estimate from all the rows."


@with_parameters
class SVCCV(Searching):
    """`SVC`, with C and gamma chosen by cross-validation.

    Parameters
    ----------
    Cs : the values of C, or how many to spread from 0.1 to 1,000.
    gammas : the values of gamma, or how many to spread from 1/16 to 16 times the "scale" value.
    cv : a number of stratified, unshuffled folds; a scikit-learn splitter; or (train, test) pairs.
        With a number, each of the `groups` given to `fit` stays in one fold.
    scoring : a scikit-learn scorer or its name. By default, accuracy; or balanced accuracy or AUC, if
        classes are weighted. The other parameters are `SVC`'s.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_ : as in `GridSearchCV`.
    scoring_ : what the settings were scored by.
    C_, gamma_, Cs_ : the values chosen, and the Cs tried.
    edges_ : a sentence for each parameter whose best value is at the edge of its grid.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {**Searching._parameter_constraints, "gammas": GRID}
    _kind, _decades = SVC, (-1, 3)

    Cs: Any = 5
    gammas: Any = 5
    cv: Any = 5
    _: KW_ONLY
    kernel: Any = "rbf"
    degree: int = 3
    coef0: float = 0.0
    probability: bool = False
    tol: float = 1e-3
    cache_size: float = 1000
    device: str = "cpu"
    n_components: int | None = None

    def _grid(self, data: Training, models: list[Any]) -> dict[str, Any]:
        grid = super()._grid(data, models)
        if self.kernel not in ("rbf", "poly", "sigmoid"):
            return grid
        middle = scale_gamma(data.X, data.weights) if isinstance(self.gammas, Integral) else 1.0
        return grid | {"gamma": grid_values("gammas", self.gammas, middle * np.array([1 / 16, 16]))}


class _LinearSearching(Searching):
    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which is smaller where most weights are 0."""
        self._best().sparsify()
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        self._best().densify()
        return self


@with_parameters
class LinearSVCCV(_LinearSearching):
    """`LinearSVC`, with C chosen as in `SVCCV`.

    A count for `Cs` spans 0.001 to 1,000. Under L1 it is `regularization_path`'s.
    """

    _kind, _decades = LinearSVC, (-3, 3)

    Cs: Any = 7
    cv: Any = 5
    _: KW_ONLY
    loss: str = "hinge"
    penalty: str = "l2"
    tol: float = 1e-4
    fit_intercept: bool = True

    def drop_support_vectors(self) -> Self:
        """Keep only the planes, as `LinearSVC` does."""
        self._best().drop_support_vectors()
        return self


@with_parameters
class LogisticRegressionCV(_LinearSearching):
    """`LogisticRegression`, with C and `l1_ratio` chosen as in `SVCCV`.

    Parameters
    ----------
    Cs : the values of C, or how many to spread from 0.0001 to 10,000. Under L1 a count is
        `regularization_path`'s, from the least C that uses a column.
    l1_ratios : the values of `l1_ratio` to try, each with every C.
    refit : False gives the mean of the fits that each fold scored best, and of their settings.
    use_legacy_attributes : True or False lays the attributes out exactly as scikit-learn then does.

    Attributes
    ----------
    scores_, coefs_paths_ : dicts from class to each fold's score and plane at each C, and at each of any
        `l1_ratios`. Over 5 million values, the planes are kept only if `use_legacy_attributes` is set.
    l1_ratio_, l1_ratios_ : the value chosen, and those tried.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = Searching._parameter_constraints | {
        "l1_ratios": ["array-like", None],
        "refit": ["boolean"],
        "use_legacy_attributes": ["boolean", None],
    }
    _kind, _decades = LogisticRegression, (-4, 4)
    C_, l1_ratio_, n_iter_ = OneNumber(), OneNumber(), OneNumber()

    Cs: Any = 10
    cv: Any = 5
    _: KW_ONLY
    l1_ratios: Any = None
    priors: Any = None
    tol: float = 1e-6
    fit_intercept: bool = True
    refit: bool = True
    use_legacy_attributes: bool | None = None
    penalty: str | None = "auto"
    multi_class: str = "auto"
    solver: str = "lbfgs"
    dual: bool = False
    max_iter: int = 100
    intercept_scaling: float = 1.0

    def _models(self) -> list[Any]:
        return [self._model().set_params(l1_ratio=ratio) for ratio in self._ratios() or [None]]

    def _ratios(self) -> list[Any] | None:
        return None if self.l1_ratios is None else grid_values("l1_ratios", self.l1_ratios, None)

    def _grid(self, data: Training, models: list[Any]) -> dict[str, Any]:
        if self.penalty in (None, "none"):
            raise ValueError("With no penalty there is no C to choose. Use LogisticRegression.")
        ratios = self._ratios()
        return super()._grid(data, models) | ({"l1_ratio": ratios} if ratios else {})

    def _keeper(self, data: Training, n_fits: int) -> Any:
        n_planes = len(data.classes) if len(data.classes) > 2 else 1
        is_asked = self.use_legacy_attributes is not None or not self.refit
        return fold_fit if is_asked or n_fits * n_planes * data.shape[1] <= _MOST_KEPT else None

    def __getattr__(self, name: str) -> Any:
        if name == "coefs_paths_" and "best_estimator_" in vars(self):
            raise AttributeError("coefs_paths_ was not kept. Fit with use_legacy_attributes=True or False.")
        return super().__getattr__(name)

    def _keep_folds(self, search: Search, trials: list[list[Trial]]) -> None:
        best, ratios = self.best_estimator_, search.grid.get("l1_ratio")
        if not self.refit:
            average_folds(best, search.settings, trials)
        self.C_, self.l1_ratio_ = best.C, l1_share(best.penalty, best.l1_ratio)
        self.l1_ratios_ = np.array(ratios or [self.l1_ratio_], np.float64)
        is_legacy = None if self.use_legacy_attributes is None else bool(self.use_legacy_attributes)
        self.__dict__.update(fold_attributes(best, trials, len(ratios or ()), is_legacy))
        for name in ("C_", "l1_ratio_") if is_legacy else ():
            setattr(self, name, np.full(len(best.intercept_), vars(self)[name]))

    def _rows_for_folds(self, rows: Rows, data: Training, grid: dict[str, Any]) -> Rows:
        """In float32, whose passes take half the time, if the ridge keeps w too short for that to matter.

        No fit's |w|^2 / (2 C) exceeds the objective at w = 0. Even at that length, scores move by under 0.03.
        """
        longest = np.sqrt(2 * max(grid["C"]) * data.weights.sum() * np.log(len(data.classes)))
        is_ridge = not any(l1_share(model.penalty, model.l1_ratio) for model in self._models())
        return in_single_precision(rows, 0.03 / longest) if is_ridge and self.tol >= 1e-6 else rows


class FoldFit(NamedTuple):
    planes: Array  # Rows of `coef_`, each followed by its intercept if it has one.
    convergence: Convergence


def fold_fit(model: Any) -> FoldFit:
    planes = np.column_stack([model.coef_, model.intercept_]) if model.fit_intercept else model.coef_
    return FoldFit(planes, model.convergence_)


def fold_attributes(
    best: Any, trials: list[list[Trial]], n_ratios: int, is_legacy: bool | None
) -> dict[str, Any]:
    """`scores_`, `coefs_paths_` if the fits were kept, and what else `use_legacy_attributes` asks for.

    `n_ratios` is 0 if no `l1_ratios` were given. A fit that failed has NaN for its score and its planes.
    """

    def table(values: list[list[Any]]) -> Array:
        """By fold, C and ratio, and then by the values' own axes."""
        array = np.array(values).swapaxes(0, 1)
        array = array.reshape(len(array), -1, n_ratios or 1, *array.shape[2:])
        return array.swapaxes(1, 2) if is_legacy is False else array if n_ratios else array[:, :, 0]

    found: dict[str, Any] = {"scores_": table([[trial.marks.score for trial in each] for each in trials])}
    if some := next((trial.kept for each in trials for trial in each if trial.kept), None):
        failed = FoldFit(np.full(some.planes.shape, np.nan), replace(some.convergence, n_iter=0))
        fits = [[trial.kept or failed for trial in each] for each in trials]
        found["coefs_paths_"] = table([[fit.planes for fit in each] for each in fits])
        if is_legacy is not None:
            found["n_iter_"] = table([[fit.convergence.n_iter for fit in each] for each in fits])
    if is_legacy is False:
        return found
    labels = best.classes_.tolist()[-len(best.intercept_) :]
    found["scores_"] = dict.fromkeys(labels, found["scores_"])
    if "coefs_paths_" in found:
        found["coefs_paths_"] = dict(zip(labels, np.moveaxis(found["coefs_paths_"], -2, 0), strict=True))
    if is_legacy:
        found["n_iter_"] = found["n_iter_"][None]
    return found


def average_folds(model: Any, settings: list[dict[str, Any]], trials: list[list[Trial]]) -> None:
    """Give a fitted model the mean of the planes that each fold scored best, and of their settings."""
    scores = np.array([[trial.marks.score for trial in each] for each in trials]).T
    winners = {fold: np.nanargmax(each) for fold, each in enumerate(scores) if not np.isnan(each).all()}
    fits = [trials[setting][fold].kept for fold, setting in winners.items()]
    planes, width = np.mean([fit.planes for fit in fits], axis=0), model.n_features_in_
    model.coef_, model.intercept_ = planes[:, :width].copy(), planes[:, width:].sum(axis=1)
    model.convergence_ = combined([fit.convergence for fit in fits])
    model.inference_ = Inference(np.nan, model.inference_.total_weight, _AVERAGED)
    vars(model).pop("as_solved_", None)
    for name in settings[0]:
        setattr(model, name, float(np.mean([settings[setting][name] for setting in winners.values()])))
