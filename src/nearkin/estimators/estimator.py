"""What every estimator shares: being fitted or not, and exporting its parameters and fitted attributes."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

Method = TypeVar("Method", bound=Callable[..., Any])


def afresh[Method: Callable[..., Any]](fit: Method) -> Method:
    """Make a fit start from an unfitted model, and leave the model as it was if it fails."""

    @wraps(fit)
    def fit_or_restore(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = self.__dict__.copy()
        self.__dict__.pop(self._saved[0], None)
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, fit_or_restore)


class Estimator(BaseEstimator):
    _saved: ClassVar[tuple[str, ...]] = ()  # A model that has the first of these is fitted.

    def __sklearn_is_fitted__(self) -> bool:
        return self._saved[0] in self.__dict__

    def _check_fitted(self) -> None:
        if self._saved[0] not in self.__dict__:
            raise NotFittedError(f"this {type(self).__name__} instance is not fitted yet: call fit first")

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, given its `locals()`, under their own names."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def export_state(self) -> dict[str, Any]:
        self._check_fitted()
        names = ["n_features_in_", "feature_names_in_", *self._saved]
        parameters = self.get_params(deep=False)
        if isinstance(parameters.get("random_state"), np.random.RandomState):
            parameters["random_state"] = None  # The seed that it gave is among the fitted attributes.
        return {
            "parameters": parameters,
            "fitted": {name: self.__dict__[name] for name in names if name in self.__dict__},
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model, fitted = cls(**state["parameters"]), state["fitted"]
        model.__dict__.update({name: fitted[name] for name in ("n_features_in_", *cls._saved)})
        if "feature_names_in_" in fitted:
            model.feature_names_in_ = fitted["feature_names_in_"]
        return model if state["output"] is None else model.set_output(transform=state["output"])
