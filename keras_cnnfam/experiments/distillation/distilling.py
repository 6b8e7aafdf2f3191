"""From a teacher and images to a student's run folder."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError, require_choice, require_number
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.exclusion import excluding
from keras_cnnfam.data.readers.locating import DataLike, reference
from keras_cnnfam.data.split import Example, IndexedSplit, Split
from keras_cnnfam.data.splits.kin import marked
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.experiments.distillation.images import open_images
from keras_cnnfam.experiments.distillation.task import Distillation, Lesson
from keras_cnnfam.experiments.given import GivenModel
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.describing import describe, learnt_by
from keras_cnnfam.formats.learnt import Learnt, merged
from keras_cnnfam.formats.loading import ModelLike, open_model
from keras_cnnfam.graph.copying import float32_copy
from keras_cnnfam.graph.embedder import before_last_kernel, gives_unit_vectors
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.graph.wiring import image_shape, without_auxiliary_heads
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.recipes import RecipeLike, get_recipe
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import GIVEN_MODEL, Evaluation, Recipe
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.imitation import Distance
from keras_cnnfam.tasks.registry import STUDENT_TASKS, TaskLike, make_task, task_of
from keras_cnnfam.training.given_models import fingerprint
from keras_cnnfam.training.options import options_of
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_data import fitted_to, sets_for
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.zoo.variants import get_variant

_OBJECTIVE_OF = {TASK_FOR["tags"]: "attributes", TASK_FOR["identities"]: "embeddings"}


def distill(
    teacher: ModelLike,
    student: str | keras.Model,
    data: DataLike,
    out: PathLike,
    *,
    objective: str = "scores",
    temperature: float = 2.0,
    label_weight: float = 0.0,
    recipe: RecipeLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
    task: TaskLike | None = None,
    **devices: Any,
) -> dict[str, Any]:
    """Train a student model to give a teacher's outputs. The images need no labels.

    Args:
        teacher: Any Keras model from pixels in 0..255 to a vector, or a path for `load`.
        student: A name from `list_models` or `list_weights`, or a model to train a copy of.
        data: Images, with labels or without: a folder, a `.npz` file, or what `data.load` takes.
        out: The run folder.
        objective: "scores" of classes; yes-or-no "attributes"; or "embeddings", which for a
            classifier are its last features. For a teacher of another task, "scores" are its own.
        temperature: For "scores": what both networks' logits are divided by.
        label_weight: The true labels' share of the loss.
        recipe: The recipe to train by. By default 30 epochs of AdamW at the student's own size.
        overrides: Recipe values by dotted key, as for `get_recipe`.
        precision: "auto", "float32", "mixed_bfloat16" or "mixed_float16", as for `train`.
        verbose: Show progress.
        task: A task of your own, if the teacher's card does not name it. It reads `data` and heads
            the student, which learns the teacher's outputs by squared distance.
        **devices: `strategy`, `tpu`, `xla` and the other device arguments of `train`.

    Returns:
        What the run's `metrics.json` holds.

    Example:
        metrics = cf.distill("run", "resnet8", "photos", "student", overrides={"epochs": 1})
    """
    require_choice("objective", objective, STUDENT_TASKS)
    require_number("temperature", temperature, above=0)
    require_number("label_weight", label_weight, at_least=0, at_most=1)
    stored = RunFolder(out).stored_record()  # It refuses a foreign folder before images are read.
    engine = make_engine(options_of(precision, devices))
    student = student if isinstance(student, str) else open_model(student)
    origin = reference(data)
    settled = _students_recipe(student, origin, recipe, overrides or {})
    teacher, own = open_model(teacher), None if isinstance(student, str) else student
    known = None if task else getattr(Card.of(teacher), "task", None)
    objective = _OBJECTIVE_OF.get(known or "", objective) if objective == "scores" else objective
    if detections_layer(teacher):
        raise UsageError(
            f"{teacher.name} is a detector, which cannot be distilled. `predict --csv` labels "
            "photos with it, and `finetune` reads that table."
        )
    with engine.scope():
        reader = _teachers_task(teacher, objective, task, settled.data.image_size)
    usual = _oblong_shape(own or reader.model, overrides or {})
    card = Card.of(teacher)
    if card and card.recipe == "finetune" and not recipe:
        # The student must be shown what its teacher reads, unless it has begun otherwise.
        begun = stored["recipe"]["data"].get("framing") if stored else card.view.framing
        usual.setdefault("data.framing", begun)
    if reader.augmentation and not recipe and type(reader) not in STUDENT_TASKS.values():
        usual["data.augmentation"] = reader.augmentation
    settled = _students_recipe(student, origin, recipe, usual | dict(overrides or {}))
    width, learnt = reader.model.outputs[0].shape[-1], copy.copy(reader)
    judge = learnt.imitation(temperature) or Distance()
    if own is not None:
        _check_student(own, len(reader.class_names) or width, getattr(reader, "activation", None))

    with excluding(settled.data.exclude):
        images = open_images(data, reader, settled.data, stored)
    if label_weight and not images.has_labels:
        raise UsageError("label_weight needs images with labels for the teacher's own task.")
    attributes = images.test_attributes if reader.targets == "tags" else None
    if attributes is not None and attributes.shape[1] != width:
        raise UsageError(f"{data} has {attributes.shape[1]} attributes; the teacher has {width}.")
    sets = sets_for(settled, reader, images.opened, stored)
    sets, has_new_images = _after_the_teacher(sets, learnt_by(teacher))

    def truth(split: Split) -> Example | None:
        is_test = split is not sets.validation and split is not sets.train
        if is_test and not has_new_images:
            return None  # The labels would flatter the teacher, and so whatever copies it.
        if is_test and attributes is not None:
            assert isinstance(split, IndexedSplit)
            return {"target": attributes[split.rows]}
        return {} if images.has_labels else None

    record = {
        "teacher": fingerprint(teacher),
        "student": None if own is None else fingerprint(own),
        **{"objective": objective, "temperature": temperature, "label_weight": label_weight},
    }
    lesson = Lesson(reader, judge, label_weight, truth, record)
    wrapped = Distillation(learnt if own is None else GivenModel(learnt, own), lesson, engine)
    fitted = fitted_to(settled, sets, engine.replicas)
    return Run(engine, verbose).carry_out(fitted, wrapped, sets, out)


def _after_the_teacher(sets: Sets, learnt: Learnt) -> tuple[Sets, bool]:
    """Return sets that know what the teacher learnt, and whether any test image is new to it.

    If none is, they are all kept, to tell how well the student copies it.
    """
    sets = replace(sets, learnt=merged(sets.learnt, learnt))
    found = marked({"train": sets.train, "test": sets.test}, learnt)
    strict = replace(sets, test=found["test"])
    return (strict, True) if strict.scored else (sets, False)


def _oblong_shape(model: keras.Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of an oblong input that we trained, unless the user has chosen one."""
    card = Card.of(model)
    if not (card and card.recipe and card.view.width) or "data.image_size" in given:
        return {}
    shape = {"image_size": card.view.size, "image_width": card.view.width}
    return {f"data.{key}": x for key, x in (shape | {"framing": card.view.framing}).items()}


def _students_recipe(
    student: str | keras.Model, data: str, base: RecipeLike | None, overrides: Mapping[str, Any]
) -> Recipe:
    if isinstance(student, keras.Model):
        name, size, weights = GIVEN_MODEL, FramedModel.of(student).view.size, {}
    else:
        variant = get_variant(str(student).partition(".")[0])
        name, size = variant.name, variant.input_size
        weights = {"model_args.weights": student} if "." in student else {}
    recipe = general_recipe("distill", name, data, int(overrides.get("data.image_size", size)))
    recipe = replace(recipe, batch_size=32, data=replace(recipe.data, holdout=0.05))
    if base is not None:
        chosen = get_recipe(base)
        arguments = chosen.model_args if chosen.model == name else recipe.model_args
        recipe = replace(
            chosen, name="distill", model=name, model_args=arguments, test=Evaluation()
        )
    if weights or name == GIVEN_MODEL:
        recipe = apply_overrides(recipe, {"data.normalization": "model", "data.image_size": size})
    return apply_overrides(recipe, {"data.source": data, **weights, **overrides})


def _teachers_task(teacher: keras.Model, objective: str, named: TaskLike | None, size: int) -> Task:
    """Return a task that holds a copy of the teacher. `size` is for a teacher that takes any."""
    height, width, _ = image_shape(teacher)
    card = describe(teacher) or Card(View.whole(height or size, width or size))
    model = float32_copy(without_auxiliary_heads(teacher))
    last, outputs = ending(model), model.outputs[0].shape[-1]
    if objective == "attributes" and last == "softmax":
        raise UsageError(f"{teacher.name} picks one class. Use the objective 'scores'.")
    if objective == "scores" and last == "sigmoid" and outputs > 1 and named is None:
        raise UsageError(f"{teacher.name} ends in a sigmoid. Use the objective 'attributes'.")
    gives_vectors = card.outputs in (TASK_FOR["identities"], "features")
    if objective != "embeddings" and gives_vectors and named is None:
        raise UsageError(f"{teacher.name} gives {card.outputs}. Use the objective 'embeddings'.")
    # A teacher that was trained at a task here passes that task on.
    passes_on_its_task = {
        "scores": card.task != TASK_FOR["tags"],
        "attributes": bool(card.thresholds),
        "embeddings": card.task == TASK_FOR["identities"] and gives_unit_vectors(model),
    }
    if named is None and passes_on_its_task[objective]:
        named = card.task
    if objective == "embeddings" and last in ("softmax", "sigmoid"):
        model = before_last_kernel(model)  # A classifier's embedding is what that kernel reads.
    attach_card(model, replace(card, auxiliary_weights=()))
    return task_of(model, copy.copy(make_task(named or STUDENT_TASKS[objective])))


def _check_student(student: keras.Model, width: int, activation: str | None) -> None:
    last = ending(without_auxiliary_heads(student))
    found = student.outputs[0].shape[-1], last if last in ("softmax", "sigmoid") else None
    if found != (width, activation):
        raise UsageError(
            f"The student must end in {width} outputs with the activation {activation}; it has "
            f"{found[0]} with {found[1]}."
        )
