"""The peers for L1 and the elastic net. Each returns a job, which gives a (coef, intercept) for each C.

adelie needs NumPy 1, so it runs as `$ADELIE_PYTHON -m benchmarks.l1_peers`, and takes its orders by pipe.
"""

import os
import pickle
import subprocess
import sys

import numpy as np
from scipy import sparse


def _by_column(X, dtype=np.float64):
    return X.tocsc().astype(dtype) if sparse.issparse(X) else np.asfortranarray(X, dtype)


def _lead_in(Cs, least_C):
    """Path solvers reach a single C sooner by way of a few others."""
    return np.geomspace(least_C, Cs[0], 10) if len(Cs) == 1 else Cs


def glmnet(X, y, Cs, l1_ratio, least_C, tol):
    from glmnet import LogitNet

    X, lambdas = _by_column(X), 1 / (len(y) * _lead_in(Cs, least_C))
    model = LogitNet(l1_ratio, lambda_path=lambdas, standardize=False, n_splits=0, tol=tol, max_iter=10**7)

    def job():
        model._fit(X, y)  # Without the checks of its input.
        return [(model.coef_path_[..., i], model.intercept_path_[..., i]) for i in range(-len(Cs), 0)]

    return job


def skglm(X, y, Cs, l1_ratio, least_C, tol):
    from skglm.datafits import Logistic
    from skglm.penalties import L1_plus_L2
    from skglm.solvers import ProxNewton

    X, signs, solver = _by_column(X), 2.0 * y - 1, ProxNewton(tol=tol / (len(y) * Cs[-1]), max_iter=200)

    def job():
        w, fits = np.zeros(X.shape[1] + 1), []
        for C in Cs:
            used = np.flatnonzero(w[:-1])
            scores = X[:, used] @ w[used] + w[-1]
            w = solver.solve(X, signs, Logistic(), L1_plus_L2(1 / (len(y) * C), l1_ratio), w.copy(), scores)[
                0
            ]
            fits.append((w[:-1], w[-1]))
        return fits

    job()  # It compiles in every process.
    return job


def liblinear(X, y, Cs, l1_ratio, least_C, tol):
    from liblinear import liblinearutil

    problem = liblinearutil.problem(2.0 * y - 1, sparse.csr_matrix(X), bias=1)

    def fit(C):
        model = liblinearutil.train(problem, f"-s 6 -c {C} -e {tol} -B 1 -R -q")  # -R: a free intercept.
        w = np.ctypeslib.as_array(model.w, (X.shape[1] + 1,)) * model.get_labels()[0]
        return w[:-1], w[-1]

    return lambda: [fit(C) for C in Cs]


def adelie(*arguments, **settings):
    command = [os.environ["ADELIE_PYTHON"], "-m", "benchmarks.l1_peers"]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(message):
        pickle.dump(message, worker.stdin)
        worker.stdin.flush()
        return pickle.load(worker.stdout)

    def job():
        coefs, intercepts = ask("fit")
        return zip(coefs, intercepts, strict=True)

    ask((*arguments, *settings.values()))
    return job


def _adelie(X, y, Cs, l1_ratio, least_C, tol, dtype, n_threads):
    import adelie

    wrap = adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense
    matrix, family = wrap(_by_column(X, dtype), n_threads=n_threads), adelie.glm.binomial(y.astype(dtype))
    lambdas = 1 / (len(y) * _lead_in(Cs, least_C))

    def job():
        settings = {"tol": tol, "irls_tol": tol, "n_threads": n_threads, "early_exit": False}
        state = adelie.grpnet(
            matrix, family, alpha=l1_ratio, lmda_path=lambdas, progress_bar=False, **settings
        )
        return state.betas[-len(Cs) :], state.intercepts[-len(Cs) :]

    return job


def _serve():
    def answer(message):
        pickle.dump(message, sys.stdout.buffer)
        sys.stdout.flush()

    job = _adelie(*pickle.load(sys.stdin.buffer))
    answer("ready")
    while sys.stdin.buffer.peek(1) and pickle.load(sys.stdin.buffer):
        answer(job())


if __name__ == "__main__":
    _serve()
