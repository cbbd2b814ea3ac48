"""onnxruntime and LIBSVM's own predictor must agree with `predict`."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from files.model_kinds import FRAME, LABELS, NUMBERS, SPARSE
from libsvm.svmutil import svm_load_model, svm_predict
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from separatrix import fit, read_table
from separatrix.estimators.methods import estimator_for
from separatrix.files.export import libsvm
from separatrix.files.export import onnx as to_onnx
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SVMS = [
    ("svm", {}),
    ("svm", {"kernel": "poly", "degree": 2, "coef0": 1.0}),
    ("svm", {"kernel": "sigmoid", "gamma": 0.05, "coef0": -0.5}),
    ("svm", {"kernel": "linear"}),
    ("svm", {"n_components": 12}),
    ("nu-svm", {}),
    ("linear-svm", {}),
]
OTHERS = [
    ("svm", {"probability": True}),
    ("logistic", {}),
    ("logistic", {"C": np.inf, "firth": True}),
    ("fisher", {}),
    ("fisher", {"variance": "per_class"}),
    ("least-squares", {}),
]
TARGETS = {"two": np.where(LABELS == "b", 1, -1), "three": LABELS, "five": np.arange(36) * 7 % 5}
NEW = NUMBERS.mean(0) + NUMBERS.std(0) * np.random.default_rng(0).normal(size=(300, 3))


def model_of(method, parameters, X, classes, **options):
    return Model.fit(estimator_for(method, **parameters), as_table(X, TARGETS[classes]), **options)


def run_onnx(model, path, inputs):
    to_onnx.write(model, path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, inputs), strict=True))


def run_libsvm(model, path, X, base=1):
    files, notes = libsvm.write(model, str(path))
    if len(files) == 2:  # What svm-scale does with a range file.
        _, low, high = np.loadtxt(files[1], skiprows=2).T
        X = -1 + 2 * (X - low) / (high - low)
    rows = [dict(enumerate(row.tolist(), base)) for row in X]
    labels, _, values = svm_predict([], rows, svm_load_model(files[0]), "-q")
    return np.array(labels), np.array(values), " ".join(notes)


@pytest.mark.parametrize("classes", TARGETS)
@pytest.mark.parametrize(("method", "parameters"), SVMS + OTHERS)
def test_onnx_agrees_on_a_table_with_gaps_levels_and_dates(method, parameters, classes, tmp_path):
    model = model_of(method, parameters, FRAME, classes)
    colours = np.resize(["red", "GREEN", "Blue", "", "?", "mauve"], 300).astype(object)
    days = np.arange(300) % 28 + 19_783.0
    new = {
        "size": np.where(np.arange(300) % 9, NEW[:, 0], np.nan),
        "weight": NEW[:, 1],
        "colour": colours,
        "day": days,
    }
    outputs = run_onnx(model, tmp_path / "m.onnx", {name: values[:, None] for name, values in new.items()})
    frame = pd.DataFrame(new | {"day": pd.to_datetime(days, unit="D")})
    with pytest.warns(UserWarning, match="mauve"):
        X = model.transform(frame)
    assert_array_equal(outputs["prediction"], model.estimator.predict(X))
    scores = outputs["scores"] if classes != "two" else np.diff(outputs["scores"]).ravel()
    assert_allclose(scores, model.estimator.decision_function(X), rtol=1e-4, atol=1e-4)
    assert ("probabilities" in outputs) == hasattr(model.estimator, "predict_proba")
    if "probabilities" in outputs:
        assert_allclose(outputs["probabilities"], model.estimator.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("classes", ["two", "three"])
@pytest.mark.parametrize("options", [{"l1_ratio": 0.9, "C": 0.2}, {"features": 2}])
def test_onnx_takes_only_the_columns_that_a_sparse_model_chose(options, classes, tmp_path):
    frame = pd.DataFrame(NUMBERS, columns=["size", "weight", "noise"]).assign(colour=FRAME["colour"])
    model = fit("logistic", frame, TARGETS[classes], **options)
    new = pd.DataFrame(NEW, columns=frame.columns[:3]).assign(colour=np.resize(["red", "blue", "green"], 300))
    new = new[[name for name in frame if name in model.selected]]
    assert 0 < new.shape[1] < 4
    inputs = {name: new[[name]].to_numpy() for name in new} if "colour" in new else {"X": new.to_numpy()}
    outputs = run_onnx(model, tmp_path / "m.onnx", inputs)
    assert_array_equal(outputs["prediction"], model.predict(new))
    assert_allclose(outputs["probabilities"], model.predict_proba(new), atol=1e-9)


@pytest.mark.parametrize("X", [SPARSE, NUMBERS / [1, 100, 1] + 1e9])
def test_onnx_takes_one_matrix_for_a_bare_estimator(X, tmp_path):
    estimator = estimator_for("svm").fit(X, LABELS)
    outputs = run_onnx(Model.of(estimator), tmp_path / "m.onnx", {"X": sparse.csr_matrix(X).toarray()})
    assert_allclose(outputs["scores"], estimator.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("classes", TARGETS)
@pytest.mark.parametrize(("method", "parameters"), SVMS)
def test_libsvm_agrees_but_for_tied_votes(method, parameters, classes, tmp_path):
    model = model_of(method, parameters, NUMBERS, classes)
    labels, values, notes = run_libsvm(model, tmp_path / "m", NEW)
    if classes == "three":
        assert "1 = 'a', 2 = 'b', 3 = 'c'" in notes
        labels = model.classes_[labels.astype(int) - 1]
    first, second = np.triu_indices(len(model.classes_), 1)
    votes = np.sort([np.bincount(np.where(row > 0, first, second), minlength=5) for row in values])
    is_clear = votes[:, -1] > votes[:, -2]
    assert_array_equal(labels[is_clear], model.predict(NEW)[is_clear])
    assert is_clear.all() or "tied vote" in notes
    if classes == "two":
        assert_allclose(-values[:, 0], model.decision_function(NEW), atol=1e-4)


def test_libsvm_keeps_a_files_own_indices(written, tmp_path):
    table = read_table(
        written("".join(f"{z} 0:{a} 2:{b}\n" for z, (a, _, b) in zip(TARGETS["two"], NUMBERS, strict=True)))
    )
    model = Model.fit(estimator_for("svm"), table)
    _, values, _ = run_libsvm(model, tmp_path / "m", table.X.toarray(), base=0)
    assert_allclose(-values[:, 0], model.decision_function(table), atol=1e-4)
    assert not (tmp_path / "m.range").exists()


def test_libsvm_says_that_probabilities_are_left_out(tmp_path):
    assert (
        "probabilities"
        in run_libsvm(model_of("svm", {"probability": True}, NUMBERS, "two"), tmp_path / "m", NEW)[2]
    )


def test_what_a_format_cannot_express_is_refused(tmp_path):
    path = str(tmp_path / "m")
    with pytest.raises(ValueError, match="only SVMs, and this is fisher"):
        libsvm.write(model_of("fisher", {}, NUMBERS, "two"), path)
    with pytest.raises(ValueError, match="categories, dates or times: 'colour', 'day'"):
        libsvm.write(model_of("svm", {}, FRAME, "two"), path)
    precomputed = Model.of(estimator_for("svm", kernel="precomputed").fit(np.eye(36), LABELS))
    for write in libsvm.write, to_onnx.write:
        with pytest.raises(ValueError, match="precomputed"):
            write(precomputed, path)
    assert not list(tmp_path.iterdir())
