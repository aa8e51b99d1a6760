"""What every estimator shares: one immutable fitted state, and its way into a model file."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from nearkin.search.threads import ProcessLock

_SWAPPING = ProcessLock()


class Learned[Value]:
    """A fitted attribute: the part of the state at a dotted path. It is absent while that part is None."""

    def __init__(self, path: str, doc: str) -> None:
        self._read, self.__doc__ = attrgetter(path), doc

    def __get__(self, model: Any, owner: type | None = None) -> Value:
        value = self if model is None else self._read(model._fitted)
        if value is None:
            raise AttributeError(f"this {type(model).__name__} has not learned that: {self.__doc__}")
        return cast(Value, value)


class Estimator[State](BaseEstimator):
    """All that `fit` learns is one immutable object with `n_features` and `feature_names`.

    It is replaced in one assignment. So a refused call changes nothing, and a method that reads `_fitted`
    once sees the model wholly before or wholly after another thread's change.
    """

    _state: State

    n_features_in_ = Learned[int]("n_features", "The number of columns seen in `fit`.")
    feature_names_in_ = Learned[np.ndarray]("feature_names", "The columns' names, if `fit` was given any.")

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in self.__dict__

    @property
    def _fitted(self) -> State:
        try:
            return self._state
        except AttributeError:
            message = f"this {type(self).__name__} instance is not fitted yet: call fit first"
            raise NotFittedError(message) from None

    def _change(self, changed: Callable[[State], State]) -> Self:
        """Replace the state by `changed(state)`, starting again if another thread's change came first."""
        while True:
            after = changed(before := self._fitted)
            with _SWAPPING:
                if self._state is before:
                    self._state = after
                    return self

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__().copy()  # Or a change during pickling would reach the pickle.

    def export_state(self) -> dict[str, Any]:
        """The fields of this model in a file. `nearkin.save` calls it."""
        parameters = self.get_params(deep=False)
        if isinstance(parameters.get("random_state"), np.random.RandomState):
            parameters["random_state"] = None  # The seed that it gave is in the state.
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        return {"parameters": parameters, "fitted": self._fitted, "output": output}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The model with the fields that `export_state` gave. `nearkin.load` calls it."""
        model = cls(**state["parameters"])
        model._state = state["fitted"]
        return model if state["output"] is None else model.set_output(transform=state["output"])
