"""One small model of each kind, and the script that freezes them as files for later versions to load.

    python tests/files/model_kinds.py

writes those that are missing. A file already there is never replaced: it stands for the users' models.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import separatrix as sx
from separatrix.estimators.methods import METHODS, estimator_for
from separatrix.preparation.interpretation import as_table
from separatrix.preparation.model import Model

FOLDER = Path(__file__).with_name("models")

_i = np.arange(36)
LABELS = np.array(["a", "b", "c"])[_i % 3]
NUMBERS = np.c_[_i % 3 + np.sin(_i * 7), 100 * (_i % 3 == 1) + 90 * np.cos(_i * 5), _i * 11 % 4]
FRAME = pd.DataFrame(
    {
        "size": np.where(_i == 4, np.nan, NUMBERS[:, 0]),
        "weight": NUMBERS[:, 1],
        "colour": np.array(["red", "green", "blue", "?", "red"])[_i % 5],
        "day": [f"2024-03-{1 + i * 5 % 28:02}" for i in _i],
    }
)
SPARSE = sparse.csr_matrix(NUMBERS / [1, 100, 1])

# Each kind's method or class, parameters and data. Arrays give bare estimators, and the rest models.
KINDS = {method: (method, {}, FRAME) for method in METHODS} | {
    "svm-sparse": ("svm", {"kernel": "poly"}, SPARSE),
    "svm-probability": ("svm", {"probability": True}, FRAME),
    "svm-linear": ("svm", {"kernel": "linear"}, NUMBERS),
    "logistic-unpenalised": ("logistic", {"C": np.inf, "firth": True}, NUMBERS),
    "fisher-per-class": ("fisher", {"variance": "per_class"}, NUMBERS),
    "perceptron-trace": ("perceptron", {"trace": True, "max_iter": 1}, NUMBERS),
    "svm-search": ("SVCCV", {"Cs": [1, 10], "gammas": 1, "cv": 2}, FRAME),
    "linear-svm-search": ("LinearSVCCV", {"Cs": 2, "cv": 2}, SPARSE),
    "logistic-search": ("LogisticRegressionCV", {"Cs": 2, "cv": 2}, NUMBERS),
}


def fitted(kind):
    method, parameters, X = KINDS[kind]
    estimator = (
        estimator_for(method, **parameters) if method in METHODS else getattr(sx, method)(**parameters)
    )
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(X, LABELS) if X is NUMBERS else Model.fit(estimator, as_table(X, LABELS))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for kind, (_, _, X) in KINDS.items():
        if not (FOLDER / f"{kind}.model").exists():
            model = fitted(kind)
            sx.save(model, FOLDER / f"{kind}.model")
            (FOLDER / f"{kind}.json").write_text(json.dumps(model.decision_function(X).tolist()) + "\n")
            print("Wrote", kind)
