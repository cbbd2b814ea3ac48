"""Whether a loaded model's parts fit each other. No checksum proves that, and compiled loops trust it.

This reads the fitted attributes, since a decision rule can't safely be built until they have passed.
"""

from typing import Any

import numpy as np

from separatrix.estimators.base import Classifier
from separatrix.estimators.weightless import as_solved
from separatrix.preparation.columns import KINDS, Column
from separatrix.preparation.encoding import UNSEEN
from separatrix.preparation.model import Model
from separatrix.preparation.support import SupportVector
from separatrix.preparation.words import Vocabulary
from separatrix.solvers.result import Convergence


def check_consistency(saved: Any) -> None:
    estimator = saved.estimator if isinstance(saved, Model) else saved
    _require(isinstance(estimator, Classifier), "estimator")
    if estimator.__sklearn_is_fitted__():
        _check_estimator(estimator)
    if isinstance(saved, Model):
        _check_table(saved)


def _require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"its {part} doesn't fit the rest")


def _check_estimator(estimator: Any) -> None:
    estimator.check_parameters()
    if "Cs" in vars(estimator):
        _require(np.array_equal(estimator.classes_, estimator.best_estimator_.classes_), "list of classes")
        return _check_estimator(estimator.best_estimator_)
    if (solved := as_solved(estimator)) is not estimator:
        _check_estimator(solved)
    width, n_classes = estimator.n_features_in_, len(estimator.classes_)
    _require(estimator.classes_.ndim == 1 and n_classes > 1, "list of classes")
    _require(type(width) is int and width > 0, "count of columns")
    state = vars(estimator)
    if "max_time" in state or "convergence_" in state:
        _require(isinstance(estimator.convergence_, Convergence), "convergence_")
    n_pairs = n_classes * (n_classes - 1) // 2
    n_planes = n_pairs if "kernel" in state or n_classes == 2 else n_classes
    shapes: dict[str, tuple[int, ...]] = {"intercept_": (n_planes,)}
    if "kernel" in state or "support_" in state:  # A linear SVM that was fitted on Dask has no vectors.
        n_vectors = len(estimator.support_)
        _require(estimator.support_.dtype.kind == "i" and estimator.support_.min(initial=0) >= 0, "support_")
        counts = estimator.n_support_
        _require(counts.shape == (n_classes,) and counts.dtype.kind == "i", "n_support_")
        _require(counts.min() >= 0 and counts.sum() == n_vectors, "n_support_")
    if "kernel" in state:
        shapes["dual_coef_"] = (n_classes - 1, n_vectors)
        if "n_components_" in state:
            _require(estimator.n_components_ == n_vectors, "n_components_")
            shapes |= {"dual_coef_": (n_pairs, n_vectors), "class_weight_": (n_classes,)}
        _require(estimator.precision_ in ("float32", "float64") and estimator.gamma_ >= 0, "kernel")
        shapes |= dict.fromkeys(("probA_", "probB_"), (n_pairs if len(estimator.probA_) else 0,))
        if estimator.kernel != "precomputed":
            shapes["support_vectors_"] = (n_vectors, width)
        else:
            _require(estimator.support_.max(initial=0) < width, "support_")
    elif "class_axes_" in state:
        n_axes = estimator.class_axes_.shape[-1]
        shapes = {"class_axes_": (width, n_axes), "xbar_": (width,), "class_centres_": (n_classes, n_axes)}
        shapes["class_covariances_"] = (n_classes, n_axes, n_axes)
    if "coef_" in state or len(shapes) == 1:
        shapes["coef_"] = (n_planes, width)
    if "priors" in state:
        shapes["priors_"] = (n_classes,)
    if "firth" in state:
        shapes["class_shares_"] = (n_classes,)
        _check_inference(estimator.inference_, width, len(solved.classes_))
    if (canonical := state.get("canonical_")) is not None:
        _require(canonical.loadings.shape == (width, *canonical.eigenvalues.shape), "canonical_")
    _require(isinstance(state.get("criterion_", 0.0), float), "criterion_")
    for name, shape in shapes.items():
        _require(getattr(state.get(name), "shape", None) == shape and state[name].dtype.kind in "fi", name)


def _check_inference(inference: Any, width: int, n_classes: int) -> None:
    _require(hasattr(inference, "covariance"), "inference_")
    places = [*inference.collinear, *(inference.separation.columns.tolist() if inference.separation else ())]
    _require(all(type(place) is int and 0 <= place < width for place in places), "inference_")
    if inference.covariance is not None:
        size = (n_classes - 1) * (width + 1)
        _require(inference.covariance.shape == (size, size), "covariance")
        for vector in inference.centre, inference.scale:
            _require(vector.shape == (width,) and vector.dtype.kind == "f", "inference_")
    _require(inference.mixing is None or inference.mixing.shape == (width + 1, width + 1), "inference_")
    _require(inference.profiles is None or inference.profiles.fits(n_classes - 1, width), "profiles")


def _check_table(model: Model) -> None:
    schema, preparation, n_classes = model.schema, model.preparation, len(model.classes_)
    _require(all(isinstance(each, SupportVector) for each in model.support), "list of support vectors")
    _require(isinstance(shares := model.selected or {}, dict), "list of selected columns")
    _require(all(type(share) is float for share in shares.values()), "list of selected columns")
    _require(model.positive in (None, *range(n_classes)), "positive class")
    if model.threshold is not None:
        _require(n_classes == 2 and model.positive is not None and np.isfinite(model.cut), "threshold")
    _require(type(schema.width) is int and len(schema.columns) in (0, schema.width), "list of columns")
    _require(schema.index_base in (None, 0, 1) and schema.decimal in ("", ".", ","), "spelling")
    texts = [schema.target, *schema.names, *schema.missing, *schema.codes]
    for column in (*schema.columns, *filter(None, (getattr(each, "since", None) for each in schema.columns))):
        _require(isinstance(column, Column) and column.kind in KINDS, "list of columns")
        _require(len(column.span) in (0, 2) and np.isfinite(column.span).all(), "range of dates")
        _require(abs(column.first_year) < 1_000_000, "range of dates")
        texts += [column.name, column.spelling, column.date_format, *column.levels]
    _require(all(isinstance(text, str) for text in texts), "list of names")
    categories = {j: column for j, column in enumerate(schema.columns) if column.kind == "category"}
    worded = [j for j, column in enumerate(schema.columns) if column.kind == "text"]
    width = model.estimator.n_features_in_
    if model.average is not None:
        _require(model.average.shape == (width,) and model.average.dtype == np.float64, "average row")
    if preparation is None:
        _require(not categories and not worded and schema.width == width, "list of columns")
        return
    for vector in (preparation.fill, preparation.centre, preparation.scale):
        _require(vector.shape == (schema.width,) and np.isfinite(vector).all(), "preparation")
    _require((preparation.scale > 0).all() and preparation.slots.keys() == categories.keys(), "preparation")
    for j, slots in preparation.slots.items():
        n_levels = len(categories[j].levels)
        _require(slots.shape == (n_levels,) and slots.dtype.kind == "i" and slots.min() >= UNSEEN, "encoding")
        _require(0 <= preparation.fill[j] < n_levels and preparation.centre[j] == 0, "encoding")
        _require(preparation.slots_with_fill(j).min() > UNSEEN and preparation.scale[j] == 1, "encoding")
    _require(all(type(j) is int and 0 <= j < schema.width for j in preparation.gaps), "list of gaps")
    _require(list(preparation.vocabularies) == worded, "vocabulary")
    for vocabulary in preparation.vocabularies.values():
        _require(isinstance(vocabulary, Vocabulary) and vocabulary.words.is_sorted(), "vocabulary")
        idf = vocabulary.idf
        _require(idf.shape == (len(vocabulary.words),) and ((idf > 0) & (idf < 100)).all(), "vocabulary")
    _require(len(preparation.sources) == width, "preparation")
