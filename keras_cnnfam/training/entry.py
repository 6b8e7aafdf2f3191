"""`train`: from a recipe, and whatever the caller puts in place of its parts, to a run."""

import os
from contextlib import ExitStack
from typing import Any

import keras

from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.split import IN_MEMORY, Opened
from keras_cnnfam.data.splits.kin import examined
from keras_cnnfam.formats.describing import learnt_by
from keras_cnnfam.recipes import RecipeLike, get_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.opening import open_to_learn
from keras_cnnfam.tasks.registry import TaskLike, make_task
from keras_cnnfam.training.given_models import ModelOrBuilder, registered, with_model
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run import Callbacks, Run, make_engine
from keras_cnnfam.training.run_data import borrowed_for, resumed_task
from keras_cnnfam.training.run_folder import RunFolder


def train(
    recipe: RecipeLike,
    out: PathLike | None,
    *,
    task: TaskLike | None = None,
    model: ModelOrBuilder | None = None,
    data: DataLike | None = None,
    strategy: Any = "auto",
    tpu: str | None = None,
    precision: str = "auto",
    xla: bool | None = None,
    steps_per_call: int | None = None,
    checkpoint_minutes: float = Options.checkpoint_minutes,
    worker_timeout: float = Options.worker_timeout,
    tensorboard: bool = False,
    callbacks: Callbacks = (),
    verbose: bool = True,
) -> dict[str, Any]:
    """Train a model by a recipe, then test it and export it.

    Called again, an interrupted run goes on from its last checkpoint, and a finished one is left as
    it is. A folder that holds anything else is refused.

    Args:
        recipe: A name, a `Recipe` or a file, as for `get_recipe`.
        out: The run folder, local or `gs://`. `load(out)` opens the trained model. With None
            nothing is written or resumed; to keep the model, pass a task and read its `model`.
        task: What to learn: a `tasks.Task`, its class, or its name. By default the recipe's, or
            else the one that the data is for.
        model: In place of the recipe's: your own model, of which a copy is trained, or a function
            that builds one, as for `register_model`.
        data: Replaces the recipe's data: what `data.load` takes or gives.
        strategy: "auto" (the workers in `TF_CONFIG`, or else every GPU), "mirrored",
            "multi_worker", "tpu", or a `tf.distribute.Strategy`.
        tpu: The TPU's name or address; by default the local one.
        precision: "auto", "float32", "mixed_bfloat16" or "mixed_float16". What is saved is always
            float32.
        xla: Compile the step; by default on accelerators.
        steps_per_call: Steps between returns to Python. By default 1 on a CPU or with `callbacks`,
            and more on accelerators.
        checkpoint_minutes: Time between checkpoints within an epoch.
        worker_timeout: Seconds to wait for the other workers to arrive.
        tensorboard: Also log the history for TensorBoard.
        callbacks: Keras callbacks, which get the training, epoch and test events.
        verbose: Show progress.

    Returns:
        What the run's `metrics.json` holds, such as `top1`.

    Raises:
        UsageError: Before anything is written, for a mistake in the recipe, data or folder.
        TrainingDiverged: When the loss stops being finite.
        MemoryError: With the `accumulation` to try.
        WorkerLost: When a worker never arrives or is lost.
        KeyboardInterrupt, SystemExit: On Ctrl-C and SIGTERM, after a checkpoint.

    Example:
        metrics = cf.train(cf.get_recipe("quickstart", {"steps": 20}), "quick_run")
        model = cf.load("quick_run")
    """
    recipe = get_recipe(recipe)
    if data is None:
        data = recipe.data.source
    else:
        source = os.fspath(data) if isinstance(data, str | os.PathLike) else IN_MEMORY
        recipe = apply_overrides(recipe, {"data.source": source})
    if callbacks and steps_per_call is None:
        steps_per_call = 1
    pacing = (steps_per_call, checkpoint_minutes, worker_timeout)
    options = Options(strategy, tpu, precision, xla, *pacing, tensorboard)
    stored = None if out is None else RunFolder(out).stored_record()

    task = task or recipe.task or resumed_task(stored, data)
    if task is None and recipe.trains_a_detector:
        task = TASK_FOR["boxes"]
    engine = make_engine(options)  # Workers cannot join once TensorFlow has read an image.
    engine.check(recipe)
    opened: Opened | DataLike = data
    if task is None:
        opened, task = open_to_learn(data, None, recipe.data)
    task = make_task(task)
    recipe = borrowed_for(recipe, task)
    if isinstance(model, keras.Model) and learnt_by(model):
        if not isinstance(opened, Opened):
            opened, _ = open_to_learn(data, task, recipe.data)
        opened = examined(opened, learnt_by(model))

    with ExitStack() as stack:
        if model is not None:
            recipe = with_model(recipe, stack.enter_context(registered(model)), model)
        return Run(engine, verbose, callbacks).carry_out(recipe, task, opened, out)
