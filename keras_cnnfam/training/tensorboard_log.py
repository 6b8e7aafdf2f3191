"""A run's history as TensorBoard events."""

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, remove
from keras_cnnfam.training.history import History


def require_tensorboard() -> None:
    try:
        import tensorboard  # noqa: F401
    except ModuleNotFoundError as error:
        raise UsageError("TensorBoard logs need `pip install tensorboard`.") from error


class TensorBoardLog:
    """Starts afresh from the history, so that a resumed run shows no epoch twice."""

    def __init__(self, folder: Location) -> None:
        remove(folder)
        self._folder, self._rows_written = folder, 0

    def update(self, history: History) -> None:
        from tensorboard.summary import Writer

        if len(history) == self._rows_written:
            return
        writer = Writer(str(self._folder))
        for row in history[self._rows_written :]:
            for name, value in row.items():
                if name != "step":
                    writer.add_scalar(name, value, int(row["step"]))
        writer.close()
        self._rows_written = len(history)
