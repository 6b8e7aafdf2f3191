"""From the user's photos to a finished run."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from keras_cnnfam._support.files import PathLike
from keras_cnnfam._support.quantities import parse_budget
from keras_cnnfam.data.exclusion import Globs, as_globs
from keras_cnnfam.data.readers.locating import DataLike, reference
from keras_cnnfam.data.reading import as_texts
from keras_cnnfam.data.split import Opened
from keras_cnnfam.data.splits.kin import examined
from keras_cnnfam.data.splits.training import Sets, can_cross_validate, in_folds
from keras_cnnfam.finetuning.choices import Aim, Choices, Images, Length
from keras_cnnfam.finetuning.dry_run import report_plan
from keras_cnnfam.finetuning.earlier_models import head_to_keep
from keras_cnnfam.finetuning.folds import add_folds
from keras_cnnfam.finetuning.planning import draft_plan, make_plan, read_plan
from keras_cnnfam.finetuning.start import starting_from, task_of_model
from keras_cnnfam.finetuning.time_limit import TimeLimit
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.opening import open_to_learn
from keras_cnnfam.tasks.registry import TaskLike
from keras_cnnfam.training.given_models import ModelOrBuilder
from keras_cnnfam.training.options import options_of
from keras_cnnfam.training.run import Run, make_engine
from keras_cnnfam.training.run_data import resumed_task, sets_for
from keras_cnnfam.training.run_folder import RunFolder


def finetune(
    data: DataLike,
    out: PathLike,
    *,
    task: TaskLike | None = None,
    model: str | ModelOrBuilder | None = None,
    weights: PathLike | None = "imagenet",
    budget: str | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    head_only: bool = False,
    folds: int | None = None,
    image_size: int | None = None,
    framing: str | None = None,
    class_weights: bool = False,
    balanced: bool = False,
    columns: Sequence[str] | None = None,
    group: str | None = None,
    positive: str | Sequence[str] | None = None,
    recall: float | None = None,
    min_precision: float | None = None,
    skip_unreadable: bool = False,
    exclude: Globs = (),
    ignore: int | str | Sequence[int | str] = (),
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    precision: str = "auto",
    verbose: bool = True,
    dry_run: bool = False,
    **devices: Any,
) -> dict[str, Any]:
    """Teach a pretrained network your own images, and write a run folder.

    It first fits a new last layer on the frozen network's features, and saves that model at once.
    It then trains the network itself. A detector gets an image shape that suits the boxes.
    The score comes from images that neither trained nor chose the model, nor resemble any
    that did. Called again, it resumes.

    Args:
        data: Class folders; a CSV file of paths with classes, tags, numbers or places; images with
            boxes or masks; or anything else that `data.load` takes.
        out: The run folder.
        task: The name of one of `tasks`; or a task of your own, as for `train`. By default the one
            that the data is for, where only one fits.
        model: A name from `list_models` or `list_weights`; or your own model or builder, as for
            `train`. Yours gets a new head if need be, and is trained whole if it is untrained. For
            boxes: a backbone, "anchor_free", "ssd", "faster_rcnn" or another detector's name. By
            default "convnext_tiny.fb_in22k", or "anchor_free" on that; but "resnet18" from scratch
            or with `weights` that are a tag or a checkpoint.
        weights: "imagenet", a tag, a checkpoint's file or folder; an earlier run or model, whatever
            its classes; or None to start from scratch.
        budget: In place of `model`: take the best pretrained network within this limit, such as
            "10MB", "300Mmacs" or "20ms". Not for boxes or masks.
        epochs: Train for exactly so many, of which the first fits the last layer. By default they
            suit the data; from scratch there are 30.
        minutes: In place of `epochs`: run as many as fit in this time.
        head_only: Fit only the last layer, and leave the network frozen.
        folds: Afterwards, repeat the run on so many folds, for a mean score and its spread.
        image_size: The side of a square input or, for a detector, the longer side. By default the
            input suits the images' size and shape.
        framing: How an image is made to fit the input: "crop", "squash" or "pad".
        class_weights: Weigh the loss so that every class counts alike, however few images it has.
        balanced: Draw every class equally often instead.
        columns: The names of the table's columns to learn. By default all that fit the task.
        group: What ties photos together, such as their patient: a table's column, or a regular
            expression whose first group is searched in each path. By default any column of ids,
            unless this is "none". Near copies are kept together in any case.
        positive: For a classifier: the class or classes to catch. Answers then say `positive`.
        recall: Choose their threshold, on unseen answers, to catch this share of them.
        min_precision: Or choose it so that this share of the alarms is right.
        skip_unreadable: Warn of each file that cannot be read, rather than stop.
        exclude: Globs of files and folders to pass over, such as "*_mask.png".
        ignore: For masks: the values that mean unlabelled, such as 11 or "#e0e0c0". By default 255,
            if the other values are indices; "none" learns that too.
        seed: Seeds the order and the augmentation. The split is the same for every seed.
        overrides: Other recipe values by dotted key, as for `get_recipe`.
        precision: "auto", "float32", "mixed_bfloat16" or "mixed_float16", as for `train`.
        verbose: Show progress.
        dry_run: Print what was read and the plan, and neither train nor write anything.
        **devices: `strategy`, `tpu`, `xla` and the other device arguments of `train`.

    Returns:
        What the run's `metrics.json` holds, such as `top1`. A dry run gives the images `read`,
        their `label_files`, all that is `left_out`, the plan's `settings` and their `reasons`.

    Example:
        metrics = cf.finetune("photos", "my_run", head_only=True)
        print(metrics["top1"])
    """
    length = Length(epochs, minutes, head_only, folds)
    reading = columns, group, skip_unreadable, as_globs(exclude), as_texts(ignore)
    images = Images(image_size, framing, class_weights, balanced, *reading)
    limit = None if budget is None else parse_budget(budget)
    aim = Aim(positive, recall, min_precision)
    choices = Choices(model, weights, limit, length, images, aim, seed, overrides or {})
    data = choices.overrides.get("data.source", data)
    task = choices.overrides.get("task", task) or task_of_model(model, weights)
    folder = RunFolder(out)
    stored, settings = folder.stored_record(), choices.data_settings
    engine = make_engine(options_of(precision, devices))

    opened, task = open_to_learn(data, task or resumed_task(stored, data), settings)
    with starting_from(choices, task, opened, folder.stored_settings()) as start:
        opened = examined(opened, start.learnt)
        draft = draft_plan(
            reference(data), task, start, choices.settings, can_cross_validate(opened)
        )
        length.require_possible(draft.recipe)
        if stored:
            recipe = read_plan(folder, draft, choices.settings)
            sets = sets_for(recipe, task, opened, stored)
        else:
            sets = sets_for(draft.recipe, task, opened)
            recipe = make_plan(draft, sets, task, start, engine.replicas, engine.device == "CPU")
        if dry_run:
            copy.copy(task).start(recipe, sets)  # It refuses what the run would.
            return report_plan(opened, sets, recipe, bool(minutes and not stored), verbose)
        head = start.earlier and head_to_keep(start.earlier, task.name, sets)
        run = Run(engine, verbose, keeps_checkpoints=False, earlier_head=head)
        return _train(run, recipe, task, opened, sets, folder, length)


def _train(
    run: Run,
    recipe: Recipe,
    task: Task,
    opened: Opened,
    sets: Sets,
    folder: RunFolder,
    length: Length,
) -> dict[str, Any]:
    """Carry out the plan within any time given, and then repeat it on any folds."""
    folds = in_folds(opened, length.folds) if length.folds else []
    if length.minutes:
        limit = TimeLimit(length.started + 60 * length.minutes, run.engine)
        run = replace(run, callbacks=[limit])
        if not folder.stored_record():
            recipe = limit.fit(recipe, task, sets)
    unstarted = copy.copy(task)
    metrics = run.carry_out(recipe, task, sets, folder.path)
    return add_folds(run, recipe, unstarted, folds, folder) if folds else metrics
