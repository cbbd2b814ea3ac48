"""A job that can't fit in memory is refused before it starts."""

import os
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import separatrix as sx
from separatrix.cli.describing import summary_report
from separatrix.estimators.inputs import Size, cache_bytes, values_needed
from separatrix.files.export import libsvm
from separatrix.matrix import memory
from separatrix.preparation.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODELS = [
    sx.SVC(kernel="linear", cache_size=1),
    sx.LinearSVC(),
    sx.LogisticRegression(),
    sx.LinearDiscriminantAnalysis(),
    sx.LinearDiscriminantAnalysis("trace"),
    sx.LeastSquaresClassifier(),
    sx.Perceptron(max_iter=2),
    sx.WidrowHoff(max_iter=2),
    sx.HoKashyap(max_iter=2),
]
NARROWING = (
    sx.LinearSVC,
    sx.LogisticRegression,
    sx.LeastSquaresClassifier,
    sx.Perceptron,
    sx.WidrowHoff,
    sx.HoKashyap,
)


def wide(width, n_classes=2):
    random = np.random.default_rng(0)
    columns = np.sort(random.choice(width, (24, 5), replace=False)).ravel()
    X = sparse.csr_array((random.random(120), columns, np.arange(25) * 5), (24, width))
    return X, np.arange(24) % n_classes


def with_columns_in_use(X):
    """The estimate is for those. One long row and many like rows send a fit by different routes."""
    (n, d), columns = X.shape, np.arange(X.shape[1])
    spread = sparse.csr_array((columns % 5 / np.sqrt(d), (columns % n, columns)), X.shape)
    return [sparse.vstack([X[:-1], columns[None] % 5.0], "csr"), X + spread]


def tall(n, n_classes):
    random, y = np.random.default_rng(0), np.arange(n) % n_classes
    return random.normal(size=(n, 3)) + 3 * random.normal(size=(n_classes, 3))[y], y


def peak_of_fit(model, X, y):
    clone(model).fit(X, y)  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.fixture
def one_gigabyte(monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 1e9)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("table", [wide(100_000), wide(30_000, 8), tall(6000, 20)], ids=["2", "8", "20"])
def test_the_estimate_is_near_the_peak(model, table):
    X, y = table
    forms = with_columns_in_use(X) if isinstance(model, NARROWING) and sparse.issparse(X) else [X]
    model = clone(model).set_params(n_jobs=1)
    peak = max(peak_of_fit(model, each, y) for each in forms)
    estimate = 8 * sum(values_needed(model, Size(*X.shape, y.max() + 1)))
    assert estimate / 3 <= peak <= 1.2 * estimate + 2e6


@pytest.mark.parametrize(
    "model",
    [
        *MODELS[3:6],
        sx.LinearDiscriminantAnalysis(variance="per_class"),
        sx.LinearDiscriminantAnalysis(store_covariance=True),
        sx.HoKashyap(max_iter=2),
        sx.LogisticRegression(C=np.inf),
    ],
    ids=repr,
)
def test_square_matrices_are_counted(model):
    X, y = np.random.default_rng(0).normal(size=(900, 300)), np.arange(900) % 2
    model = clone(model).set_params(n_jobs=1)
    estimate = 8 * sum(values_needed(model, Size(*X.shape, 2)))
    assert estimate / 2 <= peak_of_fit(model, X, y) <= 1.2 * estimate + X.nbytes


@pytest.mark.parametrize("model", [sx.LinearDiscriminantAnalysis(), sx.LeastSquaresClassifier()], ids=repr)
def test_a_square_that_is_too_large_is_refused(model, monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 3e8)
    with pytest.raises(MemoryError, match=r"4,500 columns .* may use 300 MB\. .* square"):
        model.fit(sparse.eye(9000, 4500, format="csr"), np.arange(9000) % 2)


def test_the_kernel_cache_shrinks_to_the_memory_left(one_gigabyte):
    assert cache_bytes(4000, 100_000) == 1e9 / 3
    assert cache_bytes(100, 100_000) == 100 * 2**20


@pytest.mark.parametrize("model", [*MODELS, sx.NuSVC(kernel="linear"), sx.LogisticRegressionCV()], ids=repr)
def test_too_many_columns_are_refused(model, one_gigabyte):
    with pytest.raises(MemoryError, match=r"20,000,000 columns .* may use 1\.0 GB\. .* hash"):
        clone(model).fit(*wide(20_000_000))


@pytest.mark.parametrize("model", [sx.SVC(), sx.LinearSVC(), sx.LogisticRegression(), sx.SVCCV()], ids=repr)
def test_too_many_classes_are_refused(model, one_gigabyte):
    with pytest.raises(MemoryError, match=r"2,000 classes .* identifiers"):
        clone(model).fit(*tall(30_000, 2000))


def test_a_comparison_on_identifiers_is_refused():
    with pytest.raises(ValueError, match="10,000 classes"):
        sx.compare(*tall(20_000, 10_000))


def test_labels_are_given_where_scores_would_not_fit(monkeypatch):
    X, y = tall(30_000, 300)
    model = sx.LinearDiscriminantAnalysis().fit(X, y)
    wanted = model.decision_function(X).argmax(axis=1)
    monkeypatch.setattr(memory, "limit", lambda: 1e7)
    with pytest.raises(MemoryError, match="30,000 rows for 300 classes"):
        model.predict_proba(X)
    assert (model.predict(X) == wanted).all()


@pytest.mark.parametrize("model", [m for m in MODELS if hasattr(m, "partial_fit")], ids=repr)
def test_a_chunk_that_is_too_wide_is_refused(model, one_gigabyte):
    with pytest.raises(MemoryError, match=r"20,000,000 columns .* may use 1\.0 GB\. .* hash"):
        clone(model).partial_fit(*wide(20_000_000), classes=[0, 1])


def test_separability_refuses_what_is_too_large(one_gigabyte):
    with pytest.raises(MemoryError, match="20,000,000 columns"):
        sx.separability(*wide(20_000_000))
    with pytest.raises(ValueError, match="3,000 classes"):
        sx.separability(*tall(6000, 3000))


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such limit")
@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": 10**8}),
        ("0::/slurm/job/step", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 10**8}),
        ("0::/a.slice/b.scope", {"a.slice/b.scope/memory.max": 10**8, "a.slice/memory.max": 10**9}),
        ("5:cpu:/other\n4:blkio,memory:/job/step", {"memory/job/memory.limit_in_bytes": 10**8}),
        ("4:memory:/docker/seen/from/outside", {"memory/memory.limit_in_bytes": 10**8}),
    ],
)
def test_the_tightest_cgroup_counts_less_what_is_in_use(groups, limits, tmp_path, monkeypatch):
    for name, text in (limits | {"cgroup": groups, "statm": "900 300 100 1 0 400 0"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.limit() == 10**8 - 200 * os.sysconf("SC_PAGE_SIZE")


def test_a_kernel_model_of_a_billion_columns_costs_no_more_than_its_entries(tmp_path):
    model = Model.of(sx.SVC().fit(*wide(10**9)))
    tracemalloc.start()
    assert summary_report(model)["support_vectors"] == 24
    assert libsvm.write(model, str(tmp_path / "model"))[0] == [str(tmp_path / "model")]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7
