"""python -m benchmarks.width [PATTERN]: every estimator beside scikit-learn's, on data of many forms.

Both run at their defaults, so unlike the races this is not at equal accuracy: the table shows both
held-out accuracies. It finds the shapes that tuning has missed.
"""

import re
import sys
import warnings
from functools import partial
from statistics import geometric_mean
from time import perf_counter, sleep

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets, discriminant_analysis, linear_model, svm
from sklearn.preprocessing import normalize, scale

import separatrix as sx

KERNEL = {
    "SVC": (sx.SVC, svm.SVC),
    "SVC C=100": (partial(sx.SVC, C=100), partial(svm.SVC, C=100)),
    "SVC C=0.01": (partial(sx.SVC, C=0.01), partial(svm.SVC, C=0.01)),
    "SVC probability": (partial(sx.SVC, probability=True), partial(svm.SVC, probability=True)),
    "NuSVC": (sx.NuSVC, svm.NuSVC),
} | {
    f"SVC {kernel}": (partial(sx.SVC, kernel=kernel), partial(svm.SVC, kernel=kernel))
    for kernel in ("poly", "sigmoid", "linear")
}
LINEAR = {
    "LinearSVC": (sx.LinearSVC, partial(svm.LinearSVC, loss="hinge")),
    "LinearSVC squared": (partial(sx.LinearSVC, loss="squared_hinge"), svm.LinearSVC),
    "logistic": (sx.LogisticRegression, linear_model.LogisticRegression),
    "logistic C=100": (
        partial(sx.LogisticRegression, C=100),
        partial(linear_model.LogisticRegression, C=100),
    ),
    "Fisher": (sx.LinearDiscriminantAnalysis, discriminant_analysis.LinearDiscriminantAnalysis),
    "least squares": (partial(sx.LeastSquaresClassifier, alpha=1.0), linear_model.RidgeClassifier),
    "perceptron": (sx.Perceptron, linear_model.Perceptron),
    "Widrow-Hoff": (
        sx.WidrowHoff,
        partial(linear_model.SGDClassifier, loss="squared_error", learning_rate="constant", eta0=1e-4),
    ),
}
FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "Fortran": np.asfortranarray,
    "frame": pd.DataFrame,
}
SPARSE = ("text", "hashed")
REAL = ("iris", "wine", "breast_cancer", "digits")  # scikit-learn's tables, standardised.
# Rows, columns, classes and form. The kernel methods' sizes are those that scikit-learn ends in seconds.
SMALL = [(100, 5, 2, ""), (200, 10, 2, ""), (200, 10, 3, "frame"), (200, 50, 10, ""), (200, 2000, 2, "")]
SMALL += [(200, 5, 20, "")]
SMALL += [(120, 4, 3, "iris"), (140, 13, 3, "wine"), (200, 30, 2, "breast_cancer"), (200, 64, 10, "digits")]
KERNEL_SHAPES = [
    (3000, 8, 2, "weights"),
    (1500, 400, 4, "float32"),
    (2100, 30, 105, "Fortran"),
    (1000, 20000, 2, "text"),
]
LINEAR_SHAPES = [
    (5000, 20, 2, "weights"),
    (50_000, 40, 2, "float32"),
    (50_000, 40, 2, "Fortran"),
    (20_000, 30, 5, "frame"),
    (4200, 30, 105, ""),
    (5000, 500, 2, ""),
    (10_000, 50_000, 2, "text"),
    (3000, 20_000, 10, "text"),
    (2000, 2**20, 2, "hashed"),
    (1_000_000, 6, 2, ""),
]


def real(name, n):
    """As `made_up`, with the other rows repeated to make the 1,000."""
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    own, others = np.split(np.random.default_rng(0).permutation(len(y)), [n])
    X, others = scale(X), np.resize(others, 1000)
    return X[own], y[own], None, X[others], y[others]


def made_up(n, d, n_classes, form):
    """Training rows, labels and weights, then 1,000 held-out rows and labels."""
    generator = np.random.default_rng(n + d)
    y = generator.permutation(n + 1000) % n_classes
    y[:n] = generator.permutation(n) % n_classes
    if form in SPARSE:
        columns = (d * generator.uniform(size=(len(y), 60)) ** 5).astype(np.int32)
        columns[:, :4] += (50 * y[:, None]).astype(np.int32)
        columns = (columns.ravel() % d).astype(np.int64) * (40_503 if form == "hashed" else 1) % d
        places = np.repeat(np.arange(len(y), dtype=np.int32), 60), columns.astype(np.int32)
        X = normalize(sparse.csr_matrix((np.ones(columns.size), places), (len(y), d)).sqrt())
    else:
        centres = generator.normal(size=(n_classes, d)) * (1 + np.log(n_classes)) / np.sqrt(d)
        X = generator.normal(size=(len(y), d)) + centres[y] + 0.5 * generator.normal(size=(len(y), 1))
    convert = FORMS.get(form, lambda X: X)
    weights = generator.uniform(0.5, 2, n) if form == "weights" else None
    return convert(X[:n]), y[:n], weights, convert(X[n:]), y[n:]


def best_time(job):
    times = []
    while len(times) < 12 and sum(times) < 0.1:
        started = perf_counter()
        job()
        times.append(perf_counter() - started)
    return min(times)


def timed(make, X, y, weights, X_new, y_new):
    """Seconds to fit, to predict 1,000 rows and to predict one; and the accuracy."""
    model, one = make(), X_new[:1]
    fit = partial(model.fit, X, y, **({} if weights is None else {"sample_weight": weights}))
    if type(model).__module__.startswith("separatrix"):
        fit().predict(X_new)  # Compiles, or loads from the cache.
        sleep(0.12)  # The BLAS threads of the peer before go on spinning for this long.
    jobs = fit, partial(model.predict, X_new), partial(model.predict, one)
    return np.array([best_time(job) for job in jobs]), model.score(X_new, y_new)


def main(pattern=""):
    warnings.simplefilter("ignore")
    print("| estimator, on rows x columns, classes | fit, ms | fit | predict | one row | accuracy | peer's |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for estimators, shapes in ((KERNEL, KERNEL_SHAPES), (LINEAR, LINEAR_SHAPES)):
        for n, d, n_classes, form in SMALL + shapes:
            titles = {name: f"{name}, {n:,} x {d:,}, {n_classes} {form}".strip() for name in estimators}
            names = [name for name, title in titles.items() if re.search(pattern, title)]
            data = () if not names else real(form, n) if form in REAL else made_up(n, d, n_classes, form)
            for name in names:
                if name == "Fisher" and form in (*SPARSE, "weights"):  # scikit-learn's takes neither.
                    continue
                (ours, accuracy), (theirs, peers) = (timed(make, *data) for make in estimators[name])
                ratios.append(theirs / ours)
                cells = [f"{1e3 * ours[0]:.3g}", *(f"{ratio:.2f}x" for ratio in ratios[-1])]
                print(f"| {titles[name]} | {' | '.join(cells)} | {accuracy:.3f} | {peers:.3f} |", flush=True)
    for job, column in zip(("fit", "predict", "one row"), np.array(ratios).T, strict=True):
        slower = f"{np.sum(column < 1)} of {len(column)} below 1x"
        print(f"\n{job}: geometric mean {geometric_mean(column):.1f}x, least {column.min():.2f}x, {slower}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
