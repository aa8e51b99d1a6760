"""scikit-learn's checks of its estimator protocol."""

import re

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin

ESTIMATORS = [
    nearkin.KNeighborsClassifier(),
    nearkin.KNeighborsRegressor(),
    nearkin.RadiusNeighborsClassifier(),
    nearkin.RadiusNeighborsRegressor(),
    nearkin.NearestNeighbors(),
    nearkin.KNeighborsTransformer(),
    nearkin.RadiusNeighborsTransformer(),
    nearkin.KNNImputer(),
    nearkin.KernelDensity(),
    nearkin.LocalOutlierFactor(),
    nearkin.LocalOutlierFactor(novelty=True),
    nearkin.KNeighborsClassifierCV(),
    nearkin.KNeighborsRegressorCV(),
    nearkin.KNeighborsClassifier(include_ties=True, tie_break="random"),
    nearkin.KNeighborsRegressor(metric="precomputed"),
]


EQUIVALENCE = [
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
]


def expected_failures(estimator):
    match estimator:
        case nearkin.KNeighborsRegressor(metric="precomputed"):
            return {"check_estimators_nan_inf": "its matrices have the wrong shape, which is reported first"}
        case nearkin.KNeighborsClassifier() | nearkin.KNeighborsRegressor():
            return dict.fromkeys(EQUIVALENCE, "a weight scales a vote, but a repeated row takes more places")
        case nearkin.RadiusNeighborsClassifier(radius=1):
            checks = [*EQUIVALENCE, "check_class_weight_classifiers"]
            return dict.fromkeys(
                checks, "these checks ask about rows with no neighbour in the default radius"
            )
        case nearkin.KNeighborsClassifierCV():
            return {"check_class_weight_classifiers": "accuracy picks k = 1, where weights cannot matter"}
    return {}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures, xfail_strict=True)
def test_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", dict.fromkeys(map(type, ESTIMATORS)))
def test_classes_are_flat_and_explain_every_parameter_and_fitted_attribute(kind):
    assert sum(base.__module__.startswith("nearkin") for base in kind.__mro__) <= 4
    model = kind().fit([[row, row % 3] for row in range(30)], [0, 1] * 15)
    names = [*model.get_params(), *(name for name in dir(model) if name[0] != "_" == name[-1])]
    assert [name for name in names if not re.search(rf"^{name}\b.*\n    \S", kind.__doc__, re.M)] == []


def test_parameters_may_be_any_mapping():
    model = nearkin.KNeighborsClassifier(3, metric_params=frozendict(w=[1, 0]), class_weight=frozendict(b=3))
    assert model.fit([[0, 0], [1, 0], [2, 99], [9, 0]], list("aaba")).predict([[0, 0]]) == "b"
