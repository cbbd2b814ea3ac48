"""COMMAND METHODS DATA: what a command does, as a user of pandas and scikit-learn would write it."""

import sys
from importlib import import_module

import numpy as np
import pandas as pd

command, methods, data = sys.argv[1:]
model_file = f"{data}.{methods}.pickle"

# The grids are those of `separatrix compare`, for 20 standardised columns.
ESTIMATORS = {
    "logistic": ("linear_model", "LogisticRegression", {"C": [0.01, 0.1, 1, 10, 100]}),
    "svm": ("svm", "SVC", {"C": [0.3, 3, 30], "gamma": [0.0125, 0.05, 0.2]}),
    "fisher": ("discriminant_analysis", "LinearDiscriminantAnalysis", {}),
}


def read():
    X = pd.read_csv(data)
    y = X.pop("label")
    if not pd.api.types.is_numeric_dtype(X["x3"]):
        X["x3"] = pd.to_datetime(X["x3"]).astype("int64")
    return X, y


def pipeline(X, method, is_tuned=False):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    module, name, grid = ESTIMATORS[method]
    estimator, preparation = getattr(import_module(f"sklearn.{module}"), name)(), StandardScaler()
    if is_tuned and grid:
        estimator = import_module("sklearn.model_selection").GridSearchCV(estimator, grid, cv=3)
    if texts := X.select_dtypes(exclude="number").columns.tolist():
        from sklearn.compose import make_column_transformer
        from sklearn.impute import SimpleImputer

        preparation = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts),
            remainder=make_pipeline(SimpleImputer(strategy="median"), preparation),
        )
    return make_pipeline(preparation, estimator)


if command == "fit":
    X, y = read()
    pd.to_pickle(pipeline(X, methods).fit(X, y), model_file)
elif command == "predict":
    X, y = read()
    predicted = pd.read_pickle(model_file).predict(X)
    pd.DataFrame({"prediction": predicted}).to_csv(f"{data}.out", index=False)
    print(f"Accuracy: {np.mean(predicted == y):.4f}")
elif command == "compare":
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    (X, y), accuracies = read(), []
    for method in methods.split(","):
        model = pipeline(X, method, is_tuned=True)
        accuracies.append(
            cross_val_score(model, X, y, cv=StratifiedKFold(10, shuffle=True, random_state=0)).mean()
        )
        model.fit(X, y)
    print(f"Accuracy: {max(accuracies):.4f}")
elif command == "summary":
    model = pd.read_pickle(model_file)
    print(pd.DataFrame(model[1].coef_ / model[0].scale_, columns=model.feature_names_in_).T)
elif command == "separable":
    from scipy.optimize import linprog

    X, y = read()
    rows = np.c_[np.ones(len(X)), X] * np.where(y == y[0], 1, -1)[:, None]
    print(linprog(np.zeros(rows.shape[1]), rows, -np.ones(len(X)), bounds=(None, None)).x)
