"""The saved forms of the scikit-learn classes."""

from nearkin.saving.schemas.schema import Schema

_MODEL = {"parameters": "the constructor's", "fitted": "what fit learned", "output": "what set_output chose"}
_HOMES = {
    "classification": ("KNeighborsClassifier", "RadiusNeighborsClassifier"),
    "regression": ("KNeighborsRegressor", "RadiusNeighborsRegressor"),
    "unsupervised": ("NearestNeighbors", "KNeighborsTransformer", "RadiusNeighborsTransformer"),
    "imputer": ("KNNImputer",),
    "outliers": ("LocalOutlierFactor",),
}
SCHEMAS = {
    name: Schema(f"estimators.{module}:{name}", _MODEL) for module, names in _HOMES.items() for name in names
} | {
    name: Schema(f"estimators.tuning:{name}", _MODEL | {"splitter": "its class's name and arguments"})
    for name in ("KNeighborsClassifierCV", "KNeighborsRegressorCV")
}
