"""The saved forms of the scikit-learn classes, and of their fitted states."""

from nearkin.saving.schemas.schema import Schema

_NAMES, _WEIGHTS = "the columns' names, or None", "by id, the sample weight; or None"


def _model(module: str, fitted: str, *names: str, **more: str) -> dict[str, Schema]:
    fields = {"parameters": "the constructor's", "fitted": fitted, "output": "what set_output chose"} | more
    return {name: Schema(f"estimators.{module}:{name}", fields) for name in names}


def _part(home: str, **fields: str) -> dict[str, Schema]:
    return {home.partition(":")[2]: Schema(home, fields)}


SCHEMAS = {
    **_model("classification", "Stored with Classes", "KNeighborsClassifier", "RadiusNeighborsClassifier"),
    **_model("regression", "Stored with Numbers", "KNeighborsRegressor", "RadiusNeighborsRegressor"),
    **_model("unsupervised", "Stored", "NearestNeighbors"),
    **_model("unsupervised", "Stored", "KNeighborsTransformer", "RadiusNeighborsTransformer"),
    **_model("outliers", "Stored with Factors", "LocalOutlierFactor"),
    **_model("density", "Smoothing", "KernelDensity"),
    **_model("imputer", "Donors", "KNNImputer"),
    **_model(
        "tuning", "Tuning", "KNeighborsClassifierCV", "KNeighborsRegressorCV",
        splitter="the `name` and `arguments` of a scikit-learn splitter given as cv; or None",
    ),
    **_part(
        "estimators.stored:Stored",
        index="an Index or GraphIndex of the rows that can be neighbours",
        feature_names=_NAMES,
        metric="the metric in use",
        metric_params="its parameters, as given",
        learnt="Classes, Numbers, Factors or None",
        next_id="the id of the next row to be added",
        idle="IdleRows, for each batch that had rows of weight 0",
    ),
    **_part("estimators.trees:KDTree", index="the rows", sample_weight=_WEIGHTS),
    **_part("estimators.trees:BallTree", index="the rows", sample_weight=_WEIGHTS),
    **_part("estimators.density:Smoothing", tree="the rows", bandwidth="in use", feature_names=_NAMES),
    **_part("estimators.stored:IdleRows", ids="their ids", rows="their values"),
    **_part("estimators.graph:GraphIndex", graph="sparse distances, id by id", ids="the ids present"),
    **_part("voting.targets:Numbers", values="by id, a number or a row of them", weights=_WEIGHTS),
    **_part("voting.targets:Classes", outputs="Labels for each", weights=_WEIGHTS, seed="for tied votes"),
    **_part(
        "voting.targets:Labels",
        classes="the labels, sorted",
        codes="by id, the position in `classes`",
        counts="by class, its rows and the times that partial_fit listed it",
        totals="by class, the sum of its rows' weights",
    ),
    **_part(
        "estimators.outliers:Factors",
        n_neighbors="the k in use",
        reaches="by id, the k-distance",
        densities="by id, the local reachability density",
        scores="by id, the negated outlier factor",
        offset="the score below which a row is an outlier",
    ),
    **_part(
        "estimators.imputer:Donors",
        index="the rows, with NaN in the gaps",
        feature_names=_NAMES,
        add_indicator="whether columns that mark the gaps are appended",
    ),
    **_part(
        "estimators.tuning:Tuning",
        best_estimator="the best candidate, fitted",
        results="the candidates and their scores, under GridSearchCV's keys",
        best_index="the best one's position in `results`",
        n_splits="the number of splits",
    ),
}  # fmt: skip
