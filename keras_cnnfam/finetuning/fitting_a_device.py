"""The best pretrained network, and the largest input, within a limit of size or of time."""

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.quantities import Budget
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.graph.measuring import measure
from keras_cnnfam.tasks.tunings import tuning_for
from keras_cnnfam.zoo.starting import BEST_FEATURES

# Best first. A place here needs a measured fine-tuning, which ImageNet's score foretells poorly.
_NETWORKS = (BEST_FEATURES, "efficientnet_b0.ra_in1k", "mobilenetv3_small_100.lamb_in1k")
_OWN_SIDE = 224
# A better network is worth a smaller input, but only down to the first of these.
_LEAST_SIDE, _LAST_RESORT = 128, 64
_UNITS = {"params": "parameters", "macs": "multiply-adds", "milliseconds": "ms", "megabytes": "MB"}


def best_within(budget: Budget, outputs: int, side: int | None) -> tuple[str, int]:
    """Return a checkpoint's name, and the largest side that it may have. `side` is the user's."""
    is_timed = budget.measure == "milliseconds"
    for name in _NETWORKS:
        network = name.partition(".")[0]
        usual = tuning_for(network).photo_sides.get(_OWN_SIDE, _OWN_SIDE)
        least = _LAST_RESORT if name == _NETWORKS[-1] else _LEAST_SIDE
        sides = [side] if side else range(usual, least - 1, -32)
        for own in sides if budget.measure in ("macs", "milliseconds") else sides[:1]:
            # Named, or it would take the name that the run's own model is to have.
            shape = (own, own, 3)
            model = create_model(
                network, classes=max(2, outputs), input_shape=shape, name="measured"
            )
            cost = measure(model, is_timed)[budget.measure]
            if cost <= budget.limit:
                return name, own
            if cost * (least / own) ** 2 > 1.5 * budget.limit and name != _NETWORKS[-1]:
                break  # No smaller input would fit either.
    raise UsageError(
        f"No pretrained network fits that budget. The smallest, {network}, needs {cost:,.1f} "
        f"{_UNITS[budget.measure]} at {own} pixels. Train that, and see `cnnfam compress` or "
        "`cnnfam export --int8`."
    )
