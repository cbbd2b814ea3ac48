"""Cross-validated searches, refit included. The loss is the worst distance of a setting's mean score
from that of separate cold fits."""

from functools import partial
from importlib import import_module

import numpy as np
from joblib import Parallel, delayed, parallel_config
from sklearn.model_selection import GridSearchCV

from benchmarks.data import load
from benchmarks.race import Entry, Race, ladder, measure
from benchmarks.suites.kernel import for_intelex, gamma_of

SCORE_SLACK = 0.003


def ours(kind, X, y, **grid):
    return Entry("separatrix", lambda: partial(getattr(import_module("separatrix"), kind)(**grid).fit, X, y))


def start_pool(module):
    """Start joblib's processes, and have them import the peer, before the clock does."""
    Parallel(-1)(delayed(lambda: import_module(module) and None)() for _ in range(16))


def searched(module, kind, convert, X, y, grid, n_jobs, tol=None):
    settings = {} if tol is None else {"tol": tol, "cache_size": 2000}
    search = GridSearchCV(getattr(import_module(module), kind)(**settings), grid, n_jobs=n_jobs)
    if n_jobs:
        start_pool(module)
    return partial(search.fit, convert(X), y)


def mean_scores(search):
    if hasattr(search, "cv_results_"):
        return search.cv_results_["mean_test_score"]
    scores = search.scores_[1] if isinstance(search.scores_, dict) else search.scores_
    return scores.reshape(len(scores), -1).mean(axis=0)


def race(entry, peers, kind, X, y, grid):
    cold = Entry("cold fits", partial(searched, "separatrix", kind, lambda X: X, X, y, grid, None))
    expected = np.array(measure(cold, lambda search: mean_scores(search).tolist(), 600, repeats=0).loss)
    return Race(
        entry,
        peers,
        lambda search: np.abs(mean_scores(search) - expected).max(),
        SCORE_SLACK,
        SCORE_SLACK,
        absolute=True,
        least=0,
    )


def rbf(name, Cs, factors, folder, rows=None):
    X, y = load(folder, name, rows, binary=True)
    grid = {"C": list(Cs), "gamma": [factor * gamma_of(X) for factor in factors]}
    peers = [
        ("intelex float32 in GridSearchCV", "sklearnex.svm", "SVC", for_intelex, X, y, grid, None),
        ("scikit-learn in GridSearchCV, a process a core", "sklearn.svm", "SVC", lambda X: X, X, y, grid, -1),
    ]
    ladders = [ladder(name, partial(searched, *peer), (0.1, 0.01, 1e-3)) for name, *peer in peers]
    return race(ours("SVCCV", X, y, Cs=grid["C"], gammas=grid["gamma"]), ladders, "SVC", X, y, grid)


def logistic(name, Cs, folder):
    X, y = load(folder, name, binary=True)

    def peer(solver, backend, tol):
        from sklearn.linear_model import LogisticRegressionCV

        search, rows = LogisticRegressionCV(Cs=Cs, solver=solver, tol=tol, n_jobs=-1), X.astype(np.float32)
        if backend == "loky":
            start_pool("sklearn.linear_model")

        def job():
            with parallel_config(backend):
                return search.fit(rows, y)

        return job

    ladders = [
        ladder(f"scikit-learn {solver} float32, {name}", partial(peer, solver, backend), (1e-4, 1e-6))
        for solver in ("newton-cholesky", "lbfgs")
        for name, backend in {"processes": "loky", "threads": "threading"}.items()
    ]
    return race(ours("LogisticRegressionCV", X, y, Cs=Cs), ladders, "LogisticRegression", X, y, {"C": Cs})


TASKS = {
    "RBF, magic 8,000 rows, 7 values of C": partial(rbf, "magic", np.logspace(-1, 2, 7), [1], rows=8000),
    "RBF, letter, 5 x 5 values of C and gamma": partial(
        rbf, "letter", np.logspace(-1, 3, 5), 2.0 ** np.arange(-1, 4)
    ),
    "logistic, bank, 7 values of C": partial(logistic, "bank", np.logspace(-3, 3, 7).tolist()),
}
