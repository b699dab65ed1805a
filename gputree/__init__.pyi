from gputree.devices import CudaMemoryError as CudaMemoryError
from gputree.devices import CudaUnavailableError as CudaUnavailableError
from gputree.estimators.base import BaseDecisionTree as BaseDecisionTree
from gputree.estimators.boosting import (
    HistGradientBoostingClassifier as HistGradientBoostingClassifier,
)
from gputree.estimators.boosting import (
    HistGradientBoostingRegressor as HistGradientBoostingRegressor,
)
from gputree.estimators.classic import C45Classifier as C45Classifier
from gputree.estimators.classic import C50Classifier as C50Classifier
from gputree.estimators.classic import ID3Classifier as ID3Classifier
from gputree.estimators.forests import ExtraTreesClassifier as ExtraTreesClassifier
from gputree.estimators.forests import ExtraTreesRegressor as ExtraTreesRegressor
from gputree.estimators.forests import RandomForestClassifier as RandomForestClassifier
from gputree.estimators.forests import RandomForestRegressor as RandomForestRegressor
from gputree.estimators.trees import RPART as RPART
from gputree.estimators.trees import DecisionTreeClassifier as DecisionTreeClassifier
from gputree.estimators.trees import DecisionTreeRegressor as DecisionTreeRegressor
from gputree.estimators.trees import ExtraTreeClassifier as ExtraTreeClassifier
from gputree.estimators.trees import ExtraTreeRegressor as ExtraTreeRegressor
from gputree.export.charts import plot_importances as plot_importances
from gputree.export.charts import plot_pruning as plot_pruning
from gputree.export.charts import plot_regions as plot_regions
from gputree.export.dot import export_graphviz as export_graphviz
from gputree.export.drawing import plot_tree as plot_tree
from gputree.export.onnx_graph import to_onnx as to_onnx
from gputree.export.page import export_html as export_html
from gputree.export.sql import export_sql as export_sql
from gputree.export.text import explain_row as explain_row
from gputree.export.text import export_rules as export_rules
from gputree.export.text import export_text as export_text
from gputree.export.to_scikit import to_sklearn as to_sklearn
from gputree.rules.ruleset import Rule as Rule
from gputree.rules.ruleset import RuleSet as RuleSet
from gputree.spread import WorkerLostError as WorkerLostError
from gputree.storage.files import load as load
from gputree.storage.files import save as save
