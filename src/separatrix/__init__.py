"""Find the boundary between classes, fast, and show how near the optimum the fit got."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from separatrix.matrix.memory import reuse_freed_arrays, spare_address_space

spare_address_space()  # Before Polars loads.
reuse_freed_arrays()

# Names load on first use: the command line should not pay for libraries that it doesn't need.
_HOMES = {
    "SVC": "estimators.svc",
    "NuSVC": "estimators.svc",
    "LinearSVC": "estimators.linear_svc",
    "LogisticRegression": "estimators.logistic",
    "LinearDiscriminantAnalysis": "estimators.fisher",
    "Perceptron": "estimators.perceptron",
    "LeastSquaresClassifier": "estimators.least_squares",
    "WidrowHoff": "estimators.widrow_hoff",
    "HoKashyap": "estimators.ho_kashyap",
    "SVCCV": "selection.searches",
    "LinearSVCCV": "selection.searches",
    "LogisticRegressionCV": "selection.searches",
    "regularization_path": "selection.regularization",
    "compare": "selection.compare",
    "effects": "analysis.effects",
    "fit": "selection.fitting",
    "importances": "selection.importance",
    "descend": "solvers.corrective.descent",
    "separability": "estimators.separability",
    "read_table": "files.tables.read",
    "save": "files.models",
    "load": "files.models",
    "export": "files.export.write",
    "NotSeparableError": "exceptions",
    "SeparationWarning": "exceptions",
    "CollinearityWarning": "exceptions",
    "GridEdgeWarning": "exceptions",
}

# Editors and type checkers read the first branch, which must name all of the above. Python runs the second.
if TYPE_CHECKING:
    from separatrix import plots as plots
    from separatrix.analysis.effects import effects as effects
    from separatrix.estimators.fisher import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from separatrix.estimators.ho_kashyap import HoKashyap as HoKashyap
    from separatrix.estimators.least_squares import LeastSquaresClassifier as LeastSquaresClassifier
    from separatrix.estimators.linear_svc import LinearSVC as LinearSVC
    from separatrix.estimators.logistic import LogisticRegression as LogisticRegression
    from separatrix.estimators.perceptron import Perceptron as Perceptron
    from separatrix.estimators.separability import separability as separability
    from separatrix.estimators.svc import SVC as SVC
    from separatrix.estimators.svc import NuSVC as NuSVC
    from separatrix.estimators.widrow_hoff import WidrowHoff as WidrowHoff
    from separatrix.exceptions import CollinearityWarning as CollinearityWarning
    from separatrix.exceptions import GridEdgeWarning as GridEdgeWarning
    from separatrix.exceptions import NotSeparableError as NotSeparableError
    from separatrix.exceptions import SeparationWarning as SeparationWarning
    from separatrix.files.export.write import export as export
    from separatrix.files.models import load as load
    from separatrix.files.models import save as save
    from separatrix.files.tables.read import read_table as read_table
    from separatrix.selection.compare import compare as compare
    from separatrix.selection.fitting import fit as fit
    from separatrix.selection.importance import importances as importances
    from separatrix.selection.regularization import regularization_path as regularization_path
    from separatrix.selection.searches import SVCCV as SVCCV
    from separatrix.selection.searches import LinearSVCCV as LinearSVCCV
    from separatrix.selection.searches import LogisticRegressionCV as LogisticRegressionCV
    from separatrix.solvers.corrective.descent import descend as descend

    __version__: str
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name == "plots":
            return import_module(f"{__name__}.plots")
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "plots", "__version__"]
