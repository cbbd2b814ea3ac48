"""L1 and the elastic net, with a free intercept. The peers are in `benchmarks.l1_peers`.

A fit is at `span` times the least C that uses a column. A path has 50 values from that C to there, and its
worst fit counts. adelie runs only if ADELIE_PYTHON names an interpreter that has it, and not on softmax,
where it penalises each column's weights as a group.
"""

import os
from contextlib import suppress
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from benchmarks import l1_peers
from benchmarks.data import load
from benchmarks.race import Entry, Race, ladder

FINE = [1e-5, 3e-6, 1e-6, 3e-7, 1e-7, 3e-8, 1e-8, 1e-9, 1e-10]
COARSE = [0.1, 0.03, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 1e-7]


def _race(name, span, is_path, folder, l1_ratio=1.0, binary=True):
    X, y = load(folder, name, 20_000, binary=binary)
    k, members = 1 if binary else y.max() + 1, np.eye(y.max() + 1)[y]
    least_C = l1_ratio / abs(X.T @ (members - members.mean(axis=0))).max()
    Cs = least_C * (np.geomspace(1, span, 50) if is_path else np.array([span]))

    def objective(C, fit):
        coef, intercept = (fit.coef_, fit.intercept_) if hasattr(fit, "coef_") else fit
        coef = np.reshape(coef.toarray() if sparse.issparse(coef) else coef, (k, -1)).astype(np.float64)
        scores = X @ coef.T + np.ravel(intercept)
        scores = np.c_[np.zeros(len(y)), scores] if binary else scores
        penalty = l1_ratio * abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2
        return np.sum(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]) + penalty / C

    optima = np.array(list(map(objective, Cs, _ours(X, y, Cs, l1_ratio, tol=1e-8, n_jobs=1)())))

    def loss(fits):
        return max(objective(C, fit) / least for C, fit, least in zip(Cs, fits, optima, strict=True))

    def peer(title, prepare, tolerances, **settings):
        return ladder(title, partial(prepare, X, y, Cs, l1_ratio, least_C, **settings), tolerances)

    peers = [peer("glmnet", l1_peers.glmnet, FINE)]
    if binary and "ADELIE_PYTHON" in os.environ:
        adelies = [
            peer(f"adelie {dtype}, {n} threads", l1_peers.adelie, FINE, dtype=dtype, n_threads=n)
            for dtype, n in [("float32", os.cpu_count()), ("float32", 1), ("float64", os.cpu_count())]
        ]
        peers = adelies + peers if name == "fashion" else peers + adelies
    if binary:
        others = [peer("liblinear", l1_peers.liblinear, COARSE[3:])] * (l1_ratio == 1)
        others.append(peer("skglm", l1_peers.skglm, COARSE))
        with suppress(ImportError):  # Compiled here, on a few rows, it needn't be in each of its processes.
            l1_peers.skglm(X[:50], y[:50], Cs[-1:], l1_ratio, least_C, 0.1)()
        peers = peers + others if is_path or name == "fashion" else others + peers
    return Race(Entry("separatrix", partial(_ours, X, y, Cs, l1_ratio)), peers, loss, our_slack=1e-5, least=1)


def _ours(X, y, Cs, l1_ratio, **settings):
    from separatrix import LogisticRegression, regularization_path

    model = LogisticRegression(Cs[0], l1_ratio=l1_ratio, **settings)
    return lambda: regularization_path(model, X, y, Cs) if len(Cs) > 1 else [model.fit(X, y)]


TASKS = {
    "leukemia, one fit": partial(_race, "leukemia", 30, False),
    "leukemia, path": partial(_race, "leukemia", 100, True),
    "news20, one fit": partial(_race, "news20", 100, False),
    "news20, path": partial(_race, "news20", 100, True),
    "fashion, one fit": partial(_race, "fashion", 300, False),
    "fashion, path": partial(_race, "fashion", 300, True),
    "leukemia, elastic net path": partial(_race, "leukemia", 100, True, l1_ratio=0.5),
    "fashion, elastic net path": partial(_race, "fashion", 300, True, l1_ratio=0.5),
    "letter, softmax path": partial(_race, "letter", 100, True, binary=False),
    "news20, softmax, one fit": partial(_race, "news20", 30, False, binary=False),
}
