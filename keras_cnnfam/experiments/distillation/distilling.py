"""From a teacher and images to a student's run folder."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError, require_choice, require_number
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.held_out import with_classes
from keras_cnnfam.data.unlabelled import load_images
from keras_cnnfam.experiments.distillation.objectives import (
    Attributes,
    ClassScores,
    Embeddings,
    Objective,
    embedder_of,
)
from keras_cnnfam.experiments.distillation.task import DistillationTask, Lesson
from keras_cnnfam.experiments.given import (
    ModelLike,
    absolute,
    fingerprint,
    fitted_to,
    open_model,
)
from keras_cnnfam.formats.card import Card, View, attach_card, card_of
from keras_cnnfam.graph.wiring import float32_copy, image_shape, without_auxiliary_heads
from keras_cnnfam.recipes import get_recipe
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import GIVEN_MODEL, Evaluation, Recipe
from keras_cnnfam.tasks.framed_model import Classifier, gives_probabilities, last_layer
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.zoo.variants import get_variant

OBJECTIVES = ("scores", "attributes", "embeddings")


def distill(
    teacher: ModelLike,
    student: str | keras.Model,
    data: PathLike,
    out: PathLike,
    *,
    objective: str = "scores",
    temperature: float = 2.0,
    label_weight: float = 0.0,
    recipe: str | Recipe | None = None,
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
) -> dict[str, Any]:
    """Train a student to give a teacher's outputs, into the run folder `out`, as `train` does.

    Returns what the run's `metrics.json` holds.

    Args:
        teacher: Any Keras model from pixels in 0..255 to a vector, or a path for `load`.
        student: A name from `list_models` or `list_weights`, or a model to train a copy of.
        data: Images, with labels or without: a folder, a `.npz` file, or what `data.load` takes.
        out: The run folder.
        objective: "scores" of classes; yes-or-no "attributes"; or "embeddings", which for a
            classifier are its last features.
        temperature: For "scores": what both networks' logits are divided by.
        label_weight: For "scores": the share of the loss that the images' own labels have.
        recipe: One to train by, in place of 30 epochs of AdamW at the student's own size.
        overrides: Recipe values by dotted key, as for `get_recipe`.
        precision: As for `train`.
        verbose: Show progress.
    """
    require_choice("objective", objective, OBJECTIVES)
    require_number("temperature", temperature, above=0)
    require_number("label_weight", label_weight, at_least=0, at_most=1)
    RunFolder(out).stored_record()  # refuses a foreign folder before the images are read
    engine = make_engine(Options(precision=precision))
    settled = _students_recipe(student, absolute(data), recipe, overrides or {})
    teacher = open_model(teacher)
    with engine.scope():
        reader = _teachers_reader(objective, teacher, settled.data.image_size)
    goal: Objective = ClassScores(reader, temperature, label_weight)
    if objective != "scores":
        goal = Attributes(reader) if objective == "attributes" else Embeddings(reader)
    own = student if isinstance(student, keras.Model) else None
    if own is not None:
        _check_student(own, goal)

    images = load_images(data, settled.data.skip_unreadable)
    source, has_labels = images.source, images.has_classes and objective == "scores"
    if has_labels:
        try:
            source = with_classes(source, goal.teacher.class_names, data)
        except UsageError:
            # Images of other things serve as well; only their labels are of no use.
            has_labels = False
    if label_weight and not has_labels:
        raise UsageError("label_weight needs the objective 'scores', and the teacher's classes.")
    attributes = images.test_attributes if objective == "attributes" else None
    if attributes is not None and attributes.shape[1] != goal.width:
        raise UsageError(
            f"{data} has {attributes.shape[1]} attributes; the teacher has {goal.width}."
        )
    channels = {source.train.channels, goal.teacher.shape[2] or 3}
    if len(channels) > 1 and channels != {1, 3}:
        raise UsageError(
            f"The teacher and the data have {min(channels)} and {max(channels)} channels."
        )

    record = {
        "teacher": fingerprint(teacher),
        "student": None if own is None else fingerprint(own),
        **{"objective": objective, "temperature": temperature, "label_weight": label_weight},
    }
    lesson = Lesson(goal, own, label_weight, has_labels, attributes, record)
    task = functools.partial(DistillationTask, lesson)
    return Run(fitted_to(settled, source), out, engine, verbose, task).carry_out(source)


def _students_recipe(
    student: str | keras.Model, data: str, base: str | Recipe | None, overrides: Mapping[str, Any]
) -> Recipe:
    if isinstance(student, keras.Model):
        name, size, weights = GIVEN_MODEL, Classifier.of(student).view.size, {}
    else:
        variant = get_variant(str(student).partition(".")[0])
        name, size = variant.name, variant.input_size
        weights = {"model_args.weights": student} if "." in student else {}
    recipe = general_recipe("distill", name, data, int(overrides.get("data.image_size", size)))
    recipe = replace(recipe, batch_size=32, data=replace(recipe.data, holdout=0.05))
    if base is not None:
        chosen = base if isinstance(base, Recipe) else get_recipe(base)
        arguments = chosen.model_args if chosen.model == name else recipe.model_args
        recipe = replace(
            chosen, name="distill", model=name, model_args=arguments, test=Evaluation()
        )
    if weights or name == GIVEN_MODEL:
        recipe = apply_overrides(recipe, {"data.normalization": "model", "data.image_size": size})
    recipe = apply_overrides(recipe, {"data.source": data, **weights, **overrides})
    if (
        recipe.schedule.name == "plateau"
        or recipe.transfer.head_fraction
        or recipe.data.class_weights
    ):
        raise UsageError("Plateau drops, head-only epochs and class weights are for labels alone.")
    return recipe


def _teachers_reader(name: str, teacher: keras.Model, size: int) -> Classifier:
    """`size` is for a teacher that takes any."""
    card, (height, width, _) = card_of(teacher), image_shape(teacher)
    copy = float32_copy(without_auxiliary_heads(teacher))
    copy = embedder_of(copy) if name == "embeddings" else copy
    attach_card(copy, card or Card(View(max(height or size, width or size))))
    is_softmax = getattr(last_layer(copy), "activation", None) is keras.activations.softmax
    if name == "attributes" and is_softmax:
        raise UsageError(f"{teacher.name} picks one class. Use the objective 'scores'.")
    is_sigmoid = getattr(last_layer(copy), "activation", None) is keras.activations.sigmoid
    if name == "scores" and is_sigmoid and copy.outputs[0].shape[-1] > 1:
        raise UsageError(f"{teacher.name} ends in a sigmoid. Use the objective 'attributes'.")
    return Classifier.of(copy)


def _check_student(student: keras.Model, objective: Objective) -> None:
    last = last_layer(without_auxiliary_heads(student))
    ending = getattr(getattr(last, "activation", None), "__name__", "softmax")
    found = student.outputs[0].shape[-1], ending if gives_probabilities(last) else None
    if found != (objective.width, objective.activation):
        raise UsageError(
            f"The student must end in {objective.width} outputs with the activation "
            f"{objective.activation}; it has {found[0]} with {found[1]}."
        )
