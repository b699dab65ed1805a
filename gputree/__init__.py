"""Decision trees, forests and boosting from histograms, on NVIDIA GPUs and on any CPU."""

import importlib

# Each name is imported when it is first used, so that the command starts at once. Type checkers
# and editors read `__init__.pyi`.
_MODULES = {
    "devices": "CudaMemoryError CudaUnavailableError",
    "estimators.base": "BaseDecisionTree",
    "estimators.boosting": "HistGradientBoostingClassifier HistGradientBoostingRegressor",
    "estimators.classic": "C45Classifier C50Classifier ID3Classifier",
    "estimators.forests": "ExtraTreesClassifier ExtraTreesRegressor "
    "RandomForestClassifier RandomForestRegressor",
    "estimators.trees": "RPART DecisionTreeClassifier DecisionTreeRegressor "
    "ExtraTreeClassifier ExtraTreeRegressor",
    "export.charts": "plot_importances plot_pruning plot_regions",
    "export.dot": "export_graphviz",
    "export.drawing": "plot_tree",
    "export.onnx_graph": "to_onnx",
    "export.page": "export_html",
    "export.sql": "export_sql",
    "export.text": "explain_row export_rules export_text",
    "export.to_scikit": "to_sklearn",
    "rules.ruleset": "Rule RuleSet",
    "spread": "WorkerLostError",
    "storage.files": "load save",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gputree' has no attribute {name!r}")
    found = globals()[name] = getattr(importlib.import_module(f"gputree.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
