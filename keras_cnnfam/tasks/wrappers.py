"""Tasks that change a part of another, and so serve any."""

from typing import Any

from keras_cnnfam.tasks.base import Task

_PassesForATask: Any = object  # with a type checker


class Wrapper(_PassesForATask):
    """Does what `task` does, except for what a subclass defines. The state stays in `task`."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __getattr__(self, name: str) -> Any:
        return getattr(self.task, name)
