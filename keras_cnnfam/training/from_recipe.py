"""A recipe's optimiser, schedule and callbacks."""

from typing import Any

import keras
from keras.optimizers import schedules

from keras_cnnfam._support.errors import require_int
from keras_cnnfam.optimization.muon import Muon
from keras_cnnfam.optimization.optimizers import SGD, RMSprop
from keras_cnnfam.optimization.schedules import Restart, StepDecay, WarmUp
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.scoring import Score
from keras_cnnfam.training.callbacks import DropPathSchedule, StopOnNaN
from keras_cnnfam.training.replicas import DistinctDropout
from keras_cnnfam.training.weight_kinds import select_weights

_AVERAGING_WINDOWS = 10


def make_optimizer(recipe: Recipe, model: keras.Model, steps_per_epoch: int) -> keras.Optimizer:
    """Return a recipe's optimiser, with its schedule and weight decay.

    Args:
        recipe: From `get_recipe`. A plateau schedule also needs `make_callbacks`.
        model: The model whose weights it will decay.
        steps_per_epoch: Batches in an epoch. Each is a step of the schedule, so make them
            `recipe.batch_size` images.

    Returns:
        A Keras optimiser, for `compile`.

    Example:
        model = cf.create_model("resnet8")
        optimizer = cf.training.make_optimizer(cf.get_recipe("resnet20_cifar10"), model, 390)
    """
    require_int("steps_per_epoch", steps_per_epoch)
    return optimizer_with(keras.optimizers.AdamW, recipe, model, steps_per_epoch)


def optimizer_with(
    adamw: type[keras.optimizers.AdamW], recipe: Recipe, model: keras.Model, steps_per_epoch: int
) -> keras.Optimizer:
    """Return a recipe's optimiser. `adamw` is the class to use if the recipe asks for AdamW."""
    settings = recipe.optimizer
    decayed = select_weights(model, settings.decay_on)
    shared: dict[str, Any] = {
        "learning_rate": _make_schedule(recipe, steps_per_epoch),
        "global_clipnorm": settings.clip_norm,
    }
    if settings.averaging:
        # In a run too short for the recipe's decay, the average would stay at the first weights.
        longest = max(0.0, 1 - _AVERAGING_WINDOWS / recipe.total_steps(steps_per_epoch))
        shared |= {"use_ema": True, "ema_momentum": min(settings.averaging, longest)}
    if settings.name == "muon":
        return Muon(momentum=settings.momentum, **shared)
    if settings.name == "adam":
        return keras.optimizers.Adam(beta_1=settings.momentum, **shared)
    if settings.name == "adamw":
        adam = adamw(weight_decay=settings.weight_decay, beta_1=settings.momentum, **shared)
        chosen = set(map(id, decayed))
        adam.exclude_from_weight_decay([w for w in model.trainable_weights if id(w) not in chosen])
        return adam
    shared |= {
        "momentum": settings.momentum,
        "coupled_decay": settings.weight_decay,
        "decayed": decayed,
    }
    if settings.name == "rmsprop":
        return RMSprop(rho=settings.rho, epsilon=settings.epsilon, **shared)
    return SGD(nesterov=settings.nesterov, style=settings.style, **shared)


def recipe_callbacks(recipe: Recipe, score: Score) -> list[keras.callbacks.Callback]:
    callbacks = [StopOnNaN(), DropPathSchedule(), DistinctDropout()]
    schedule = recipe.schedule
    if schedule.name == "plateau":
        drops = keras.callbacks.ReduceLROnPlateau(
            f"val_{score.history_name}",
            factor=schedule.factor,
            patience=schedule.patience,
            mode="max" if score.higher_is_better else "min",
            min_lr=recipe.optimizer.lr * schedule.factor**schedule.max_drops,
        )
        callbacks.append(drops)
    return callbacks


def _make_schedule(recipe: Recipe, steps_per_epoch: int) -> float | schedules.LearningRateSchedule:
    total, first = (
        recipe.total_steps(steps_per_epoch),
        recipe.schedule.first_cycle * steps_per_epoch,
    )
    if not 0 < first < total:
        return _one_cycle(recipe, steps_per_epoch, total)
    cycles = [_one_cycle(recipe, steps_per_epoch, steps) for steps in (first, total - first)]
    return Restart(cycles[0], first, cycles[1])


def _one_cycle(recipe: Recipe, steps_per_epoch: int, total: int) -> Any:
    settings, rate = recipe.schedule, recipe.optimizer.lr
    warmup = settings.warmup_steps or int(settings.warmup_fraction * total)
    # After a linear warm-up, a decay to zero starts from the full rate.
    start = min(warmup, total - 1) if settings.warmup_lr is None else 0
    match settings.name:
        case "plateau":
            return rate
        case "step":
            drops = [round(fraction * total) for fraction in settings.drops]
            schedule = StepDecay(rate, drops, list(settings.factors) or settings.factor)
        case "exponential":
            interval = max(1, round(settings.every_epochs * steps_per_epoch))
            schedule = schedules.ExponentialDecay(rate, interval, settings.factor, staircase=True)
        case "linear":
            schedule = schedules.PolynomialDecay(rate * total / (total - start), total, 0.0)
        case _:
            peak = {"warmup_target": rate, "warmup_steps": start} if start else {}
            schedule = schedules.CosineDecay(rate, total - start, **peak)
    return WarmUp(schedule, warmup, settings.warmup_lr) if warmup else schedule
