"""The scikit-learn classes from format 1, which held their attributes by name."""

from collections.abc import Callable
from typing import Any

from nearkin.saving.migrations import search
from nearkin.saving.schemas import build
from nearkin.saving.schemas.estimators import SCHEMAS


def _built(name: str, *values: Any) -> Any:
    return build(name, dict(zip(SCHEMAS[name].fields, values, strict=True)))


def _learnt(old: dict[str, Any]) -> Any:
    if "_seed" in old:
        outputs = [build("Labels", labels) for labels in old["_targets"]]
        return _built("Classes", outputs, old["_row_weights"], old["_seed"])
    if "_targets" in old:
        return _built("Numbers", old["_targets"].reshape(-1, *old["_output_shape"]), old["_row_weights"])
    names = "n_neighbors_", "_reaches", "_densities", "negative_outlier_factor_", "offset_"
    return _built("Factors", *(old[name] for name in names)) if "_reaches" in old else None


def _upgraded(model: dict[str, Any]) -> dict[str, Any]:
    old = model["fitted"]
    if "cv_results_" in old:
        tuning = _built(
            "Tuning", old["best_estimator_"], old["cv_results_"], old["best_index_"], old["n_splits_"]
        )
        splitter = model.get("splitter") and dict(zip(("name", "arguments"), model["splitter"], strict=True))
        return model | {"fitted": tuning, "splitter": splitter}
    index, names = old["_index"], old.get("feature_names_in_")
    if "_idle" not in old:
        return model | {"fitted": _built("Donors", index, names, model["parameters"]["add_indicator"])}
    [(kind, fields)] = index.items()
    index = (
        build("GraphIndex", fields) if kind == "graph" else build("Index", search.UPGRADES["Index"](fields))
    )
    metric, idle = (old["effective_metric_"], old["effective_metric_params_"]), old["_idle"]
    idle = tuple(_built("IdleRows", *block) for block in idle)
    return model | {"fitted": _built("Stored", index, names, *metric, _learnt(old), old["_next_id"], idle)}


UPGRADES: dict[str, Callable[[Any], dict[str, Any]]] = {
    name: _upgraded for name, schema in SCHEMAS.items() if "fitted" in schema.fields
}
