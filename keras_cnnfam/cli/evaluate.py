"""Score a model on labelled images, and write an HTML report.

Usage: cnnfam evaluate MODEL... [--data PATH] [--protocol NAME] [--out DIR]
Example: cnnfam evaluate run --data photos/

MODEL is a run folder, a saved or exported model, or the name of a pretrained one.
Several classifiers make an ensemble, which averages their probabilities.
"""

import json

from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam._support.files import locate
from keras_cnnfam._support.tables import printable
from keras_cnnfam.cli import flags, model_argument
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.recipes.schema import BOX_PROTOCOLS, PROTOCOLS, Evaluation

FLAGS = (
    flags.text("data PATH", "Anything that finetune takes. Default: the run's data."),
    flags.text("out DIR", "The report's folder. Default: evaluation, in the run folder or here."),
    flags.text(
        "protocol NAME",
        f"How to crop the images: {', '.join(PROTOCOLS + BOX_PROTOCOLS)}. Default: 1-crop.",
        "1-crop",
    ),
    flags.listed(
        "scales A,B",
        "For dense and multi-scale: the shorter sides.",
        [*map(str, Evaluation.scales)],
    ),
    flags.switch("mirror", "For dense: also average over the mirrored image.", False),
    flags.text("task NAME", "Score for this task. `embedding` scores any classifier's features."),
    flags.GROUP,
    flags.POSITIVE,
    flags.number("threshold SCORE", "The least probability of those. Default: the model's."),
    flags.switch("json", "Print the figures as JSON.", False),
    flags.SKIP,
    flags.EXCLUDE,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if not arguments:
        raise UsageError("evaluate takes a model or several, such as `run --data photos/`.")
    require_choice("--protocol", values.protocol, PROTOCOLS + BOX_PROTOCOLS)
    if not all(scale.isdecimal() for scale in values.scales):
        raise UsageError(f"--scales takes whole numbers, as 224,256; got {values.scales}.")
    saved = [name for name in arguments if model_argument.is_path(name, values.weights)]
    is_one_run = len(arguments) == 1 and saved and (locate(saved[0]) / "recipe.json").is_file()
    out = locate(values.out or locate(saved[0] if is_one_run else ".") / "evaluation")
    start_tensorflow()
    from keras_cnnfam.serving.evaluation import REPORT, Request, figures_and_lines

    data, skips, exclude = model_argument.data_for(arguments[0], values)
    models = [model_argument.path_or_model(name, values.weights) for name in arguments]
    asked = flags.picked(values, "protocol mirror task group positive threshold")
    request = Request(
        scales=list(map(int, values.scales)), skip_unreadable=skips, exclude=exclude, **asked
    )
    figures, lines = figures_and_lines(models, data, out, request)
    if values.json:
        print(json.dumps(figures))
    else:
        print(*lines, sep="\n")
        print(printable(f"Report: {out / REPORT}"))
