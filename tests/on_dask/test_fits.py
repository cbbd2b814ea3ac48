"""A fit on Dask is the fit in memory, however the rows are cut."""

import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from on_dask.problems import awkward, blobs, hinge_objective, logistic_objective
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import separatrix as sx
from separatrix.estimators.paths.kernel import SVCPath
from separatrix.matrix.distributed import chunks
from separatrix.matrix.distributed.graphs import Recipe

LDA = sx.LinearDiscriminantAnalysis
MODELS = [LDA(), sx.LeastSquaresClassifier(), sx.LogisticRegression(), sx.LinearSVC(), sx.SVC()]


def both(model, *data):
    return clone(model).fit(*awkward(*data)), clone(model).fit(*data)


def assert_same(spread, whole, X):
    if hasattr(whole, "convergence_"):
        assert spread.convergence_.converged
        tol = 1e-6 if isinstance(whole, sx.LogisticRegression) else 1e-4
        assert spread.convergence_.objective == pytest.approx(whole.convergence_.objective, rel=tol)
        assert np.mean(spread.predict(X) == whole.predict(X)) > 0.99
    else:
        assert spread.decision_function(X) == pytest.approx(whole.decision_function(X), abs=1e-9)
    assert np.array_equal(spread.classes_, whole.classes_)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        LDA("trace", shrinkage="auto", store_covariance=True),
        LDA(variance="per_class"),
        sx.LeastSquaresClassifier(2.0, outputs="balanced"),
        sx.LogisticRegression(np.inf, fit_intercept=False),
        sx.LinearSVC(100, "squared_hinge"),
        sx.LinearSVC(0.01, fit_intercept=False),
        sx.SVC(kernel="linear"),
        sx.SVC(kernel="poly", degree=2, gamma=0.1),
    ],
    ids=repr,
)
def test_uneven_empty_and_one_class_chunks(model, k):
    X, y = blobs(1500, k=k)
    assert_same(*both(model, X, y), X)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_weights_sparse_rows_and_a_class_with_no_weight(model):
    X, y = blobs(1500, k=3)
    X, weights = sparse.csr_matrix(X * (X > 3)), np.where(y == 0, 0, np.arange(len(y)) % 4)
    spread, whole = both(clone(model).set_params(class_weight="balanced"), X, y, weights)
    assert_same(spread, whole, X)
    assert spread.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_frames_with_text_labels_save_and_load(model, tmp_path):
    X, y = blobs(900)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(label=np.array(["no", "yes"])[y])
    parts = dd.from_pandas(frame, npartitions=5).query("index > 200")  # Unknown lengths, the first 0.
    spread = clone(model).fit(parts[list("abcdef")], parts.label)
    X, y = frame[list("abcdef")][201:], frame.label[201:]
    assert_same(spread, clone(model).fit(X, y), X)
    assert spread.feature_names_in_.tolist() == list("abcdef")
    sx.save(spread, tmp_path / "model")
    loaded = sx.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(parts[list("abcdef")]).compute(), spread.predict(X))
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(parts[list("bacdef")])


def test_labels_may_be_cut_otherwise_or_held_in_memory():
    X, y = blobs(500)
    coef, (rows,) = LDA().fit(X, y).coef_, awkward(X)
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=3)
    for data in (rows, rows.rechunk({1: 2}), frame):
        for labels in (y, list(y), da.from_array(y, 90), dd.from_pandas(pd.Series(y), npartitions=4)):
            assert LDA().fit(data, labels).coef_ == pytest.approx(coef)


@pytest.mark.parametrize(("d", "apart", "C"), [(6, 1, 1), (6, 8, 1000), (150, 0.3, 1)])
def test_the_reported_gap_brackets_the_optimum_of_all_rows(d, apart, C):
    X, y = blobs(2000, d, apart=apart)
    for kind, objective in ((sx.LinearSVC, hinge_objective), (sx.LogisticRegression, logistic_objective)):
        model, best = kind(C).fit(*awkward(X, y)), objective(kind(C, tol=1e-9).fit(X, y), X, y)
        report = model.convergence_
        assert report.objective == pytest.approx(objective(model, X, y), rel=1e-8)
        assert report.objective - 2 * report.gap <= best * (1 + 1e-8)
        assert report.relative_gap <= model.tol


def test_a_level_and_a_class_that_the_sample_misses():
    X, y = blobs(6000, 140, apart=0.2)
    X[:, -1], y[17] = 0, 2
    X[[100, 5900, 5901], -1] = 1000
    assert_same(*both(sx.LogisticRegression(), X, y), X)


@pytest.mark.parametrize(("C", "apart", "k"), [(1, 1, 3), (np.inf, 8, 2)])
def test_the_kernel_svm_meets_the_conditions_on_every_row(C, apart, k):
    X, y = blobs(2000, k=k, apart=apart)
    model = sx.SVC(C).fit(*awkward(X, y))
    assert model.kkt(X, y).relative_gap <= 1e-4
    assert model.kkt(X, y).gap == pytest.approx(
        model.convergence_.gap, abs=1e-5 * model.convergence_.objective
    )
    assert np.array_equal(model.support_vectors_, X[model.support_])


def test_a_pool_that_would_outgrow_memory_is_refused_early(monkeypatch):
    X, y = blobs(40_000, apart=0.1)
    sizes, solve = [], SVCPath.solve
    monkeypatch.setattr(SVCPath, "solve", lambda path, C: sizes.append(path.data.shape) or solve(path, C))
    with pytest.raises(ValueError, match=r"pool .* rows stay on the wrong side.*cache_size=2"):
        sx.SVC(cache_size=2).fit(*awkward(X, y))
    assert 1 <= len(sizes) <= 2


def test_the_pool_shrinks_to_the_memory_left(monkeypatch):
    monkeypatch.setattr("separatrix.matrix.memory.limit", lambda: 6e6)
    with pytest.raises(ValueError, match=r"pool .* memory left"):
        sx.SVC().fit(*awkward(*blobs(40_000, apart=0.1)))


def test_standard_errors_and_separation():
    X, y = blobs(1500, k=3)
    spread, whole = both(sx.LogisticRegression(np.inf), X, y)
    assert spread.inference_.covariance == pytest.approx(whole.inference_.covariance, rel=1e-4, abs=1e-9)
    X[:, 0] = (y == 2) & (np.arange(len(y)) % 50 == 0)
    with pytest.raises(ValueError, match="separated"):
        sx.LogisticRegression(np.inf).fit(*awkward(X, y))


@pytest.mark.parametrize("model", MODELS[2:], ids=repr)
def test_a_time_limit_is_reported(model):
    with pytest.warns(ConvergenceWarning, match="time limit"):
        clone(model).set_params(max_time=1e-9).fit(*awkward(*blobs()))


@pytest.mark.parametrize("model", MODELS[:4], ids=repr)
def test_passes_and_what_travels_do_not_grow_with_the_rows(model, monkeypatch):
    sizes, total = [], chunks.total
    monkeypatch.setattr(
        chunks, "total", lambda parts: sizes.append(len(pickle.dumps(r := total(parts)))) or r
    )
    X, y = blobs(1_000_000, 4)
    clone(model).fit(da.from_array(X, (200_000, 4), name=False), da.from_array(y, 200_000, name=False))
    assert len(sizes) <= 9
    assert sorted(sizes)[-2] < 5000  # All but the sample are sums.
    assert max(sizes) < 51_000 * 8 * 7


@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        sx.NuSVC(0.7, probability=True),
        sx.Perceptron(),
        sx.WidrowHoff(),
        sx.LogisticRegressionCV([1.0]),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_model_predicts_block_by_block(model):
    X, y = blobs(300, k=3)
    model, (rows, labels) = clone(model).fit(X, y), awkward(X, y)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba", "transform"):
        if hasattr(model, name):
            lazy = getattr(model, name)(rows)
            assert lazy.chunks[0] == rows.chunks[0]
            assert lazy.compute() == pytest.approx(getattr(model, name)(X), abs=1e-5)
    assert model.score(rows, labels, y + 1) == pytest.approx(model.score(X, y, y + 1))
    lazy, expected = model.predict(rows), model.predict(X)
    model.fit(X, 2 - y)
    assert np.array_equal(lazy.compute(), expected)


@pytest.mark.parametrize(
    "call",
    [
        *(kind().fit for kind in (sx.NuSVC, sx.Perceptron, sx.WidrowHoff, sx.HoKashyap, sx.SVCCV)),
        sx.SVC(probability=True).fit,
        sx.SVC(kernel="precomputed").fit,
        sx.LinearSVC(np.inf).fit,
        sx.LogisticRegression(firth=True).fit,
        sx.LogisticRegression(trace=True).fit,
        sx.LeastSquaresClassifier(outputs=np.ones(4)).fit,
        lambda X, y: LDA().partial_fit(X, y, [0, 1]),
        sx.separability,
        sx.compare,
        lambda X, y: sx.importances(LDA().fit(np.eye(2), [0, 1]), X, y),
    ],
)
def test_what_needs_memory_refuses_without_computing(call):
    X = da.ones((4, 2), chunks=2).map_blocks(lambda block: pytest.fail("computed"), meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match="needs its rows in memory"):
        call(X, np.arange(4) % 2)


def test_bad_input_is_named_and_leaves_the_model_unfitted():
    X, y = blobs(100)
    model, bad = sx.LogisticRegression(), X.copy()
    bad[77, 2] = np.nan
    for data, message in (
        (awkward(bad, y), "NaN at row 77, column 2"),
        (awkward(X, 0 * y), "only one class"),
        (awkward(X, y + 0.5), "Unknown label type"),
        (awkward(X, y, y - 1), "not negative"),
        ((*awkward(X), y[1:]), "inconsistent numbers of samples: 100 and 99"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(*data)
    assert vars(model) == vars(sx.LogisticRegression())


def test_work_in_memory_never_imports_dask():
    code = "import separatrix as s, sys; import separatrix.cli.main; s.compare; "
    code += "X, y = [[0], [1], [2], [4]], [0, 0, 1, 1]; "
    code += "s.LeastSquaresClassifier().fit(X, y).score(X, y); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_chunks_that_need_only_their_own_tasks_are_made_where_they_are_used(tmp_path):
    def is_inlined(X):
        return isinstance(chunks.aligned(X)[0][0], Recipe)

    X = da.random.default_rng(0).normal(size=(60_000, 2), chunks=(20_000, 2))
    y = X[:, 0] > 0
    dd.from_dask_array(X, columns=["a", "b"]).to_parquet(tmp_path)
    assert is_inlined(X) and is_inlined(y) and is_inlined(dd.read_parquet(tmp_path))
    assert not is_inlined(X.persist()) and not is_inlined(X - X.mean(axis=0))
    assert LDA().fit(X, y).coef_ == pytest.approx(LDA().fit(X.compute(), y.compute()).coef_)


def test_fill_values_leave_the_kernel_svm_as_it_is_in_memory():
    X, y = blobs(900)
    X[[5, 700], 0] = 1e20
    spread, whole = both(sx.SVC(), X, y)
    assert spread.gamma_ == pytest.approx(whole.gamma_)
    assert spread.convergence_.objective == pytest.approx(whole.convergence_.objective, rel=2e-4)
    assert spread.score(X, y) > 0.7


@pytest.mark.parametrize("model", [*MODELS, sx.LinearSVCCV(Cs=[1.0], cv=2)])
def test_dask_tells_two_fits_with_the_same_parameters_apart(model):
    X = np.random.default_rng(0).normal(size=(60, 3))
    fits = [clone(model).fit(X, y) for y in (X[:, 0] > 0, X[:, 0] < 0)]
    rows = da.from_array(X)
    lazy = [rows.map_blocks(lambda X, fit: fit.predict(X), fit, drop_axis=1, dtype=bool) for fit in fits]
    first, second = da.compute(*lazy)
    assert (first != second).all()
