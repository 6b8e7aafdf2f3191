"""Refusing a smaller copy of a model that answers much worse than the model does."""

from dataclasses import dataclass

from keras_cnnfam.data.readers.roles import tested_role
from keras_cnnfam.data.split import Opened, Split
from keras_cnnfam.data.splits.scoring import NothingToScore
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.opening import images_to_score
from keras_cnnfam.tasks.scoring import Figures, Score

NOT_SCORED = (
    "It has no score, as the model has learnt from all of these images. "
    "For one, give other labelled images with --data"
)


@dataclass(frozen=True)
class Gate:
    """Images to try a copy on. `description` is None if the model has learnt from them.

    Such images can show that a copy is broken, but never that it is good, and give no figure.
    """

    split: Split
    description: str | None

    @classmethod
    def of(cls, opened: Opened, task: Task) -> "Gate":
        try:
            test = images_to_score(opened, [task])
        except NothingToScore:
            return cls(task.match(opened).sets[tested_role(opened.sets)], None)
        return cls(test.split, test.description)

    def fault(self, score: Score, before: Figures, after: Figures, max_drop: float) -> str | None:
        """Say what the copy lowers by more than `max_drop`, if anything.

        Of a score that is no fraction, that is a share of its size.
        """
        at_a_threshold = [Score("recall", is_fraction=True)] * ("recall_interval" in before)
        for each in (score, *at_a_threshold):
            old, new = each.read(before), each.read(after)
            drop = (old - new) * (1 if each.higher_is_better else -1)
            if round(drop, 9) <= max_drop * (1 if each.is_fraction else abs(old)):
                continue
            verb = "lowers" if each.higher_is_better else "raises"
            limit = f"past max_drop={max_drop:g}"
            if self.description is None:
                return f"{verb} {each.title} even on images that the model has learnt, {limit}"
            change = f"from {each.format(old)} to {each.format(new)}"
            return f"{verb} {each.title} {change} on {self.description}, {limit}"
        return None
