"""The answers and results of a model of places, in words."""

from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Evaluator, Figures


class Places(Presenter):
    def readable(self, answers: Example) -> Example:
        import tensorflow as tf

        scores = answers["probabilities"]
        lat, lon = tf.unstack(tf.gather(self.task.cells.places, tf.argmax(scores, 1)), axis=1)
        return {"lat": lat, "lon": lon, "score": tf.reduce_max(scores, 1)}

    def describe_outputs(self) -> str:
        return f"{len(self.task.class_names):,} cells"

    def describe_result(self, metrics: Figures) -> str:
        shares = ", ".join(f"{km} km {share:.1%}" for km, share in metrics["within_km"].items())
        return f"photos within {shares}"

    def report(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.geolocation.report import Report

        return Report(self.task.cells.places, split)
