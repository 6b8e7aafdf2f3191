"""What the tasks of tags, numbers and places share: their data, and matching it to a model."""

from abc import abstractmethod
from typing import Any

from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.held_out import HeldOut, kept_from_training
from keras_cnnfam.data.sources import warn_if_divided
from keras_cnnfam.data.split import TEST_FRACTION, Source, Split, tested_role
from keras_cnnfam.data.targets.listed import Kind, Opened
from keras_cnnfam.data.targets.opening import as_source, open_targets
from keras_cnnfam.formats.card import Card
from keras_cnnfam.recipes.schema import Data, Recipe
from keras_cnnfam.tasks.base import Task


class WithTargets(Task, is_a_part=True):
    """Each example has a "target" of this kind."""

    targets: Kind
    evaluator_reads_images = False

    @abstractmethod
    def matched(self, opened: Opened, origin: object) -> Opened:
        """Return the data with its targets in the terms of the trained model."""

    def load_data(self, settings: Data) -> Source:
        options = settings.columns, settings.skip_unreadable, settings.tfds_train_split
        opened = open_targets(settings.source, self.targets, *options)
        return warn_if_divided(as_source(opened, settings.source), settings.source)

    def arrange(self, source: Source, recipe: Recipe) -> Source:
        if not (source.train.has_target and source.class_names):  # as from `from_arrays`
            source = as_source(open_targets(source, self.targets, recipe.data.columns), source)
        return super().arrange(source, recipe)

    def match_data(self, source: Source, origin: object) -> Source:
        opened = open_targets(source, self.targets)
        if source.undivided is not None:
            opened = Opened(opened.names, _divided(opened.splits["train"]))
        return as_source(self.matched(opened, origin), origin)

    def test_set(self, data: PathLike | Source, skip_unreadable: bool) -> HeldOut:
        options = (data, self.targets, self.columns_in(data), skip_unreadable)
        opened = open_targets(*options, only_tested=True)
        split = self.matched(opened, data).splits[role := tested_role(opened.splits)]
        if role != "train":

            def training_images() -> Split:
                return open_targets(*options).splits.get("train", split)

            return HeldOut(split, f"the {role} set of {data}", training_images)
        if (known := getattr(Card.of(self.model), "test_set", None)) and len(split) > 1:
            parts = self.matched(Opened(opened.names, _divided(opened.splits[role])), data).splits
            if found := kept_from_training(data, [(parts["train"], parts["test"])], known):
                return found
        return HeldOut(split, f"all of {data}", lambda: split)

    def record(self) -> dict[str, Any]:
        return Task.record(self) | {"class_names": list(self.data.class_names)}


def _divided(whole: Split) -> dict[str, Split]:
    return dict(zip(("train", "test"), whole.divide(TEST_FRACTION), strict=True))
