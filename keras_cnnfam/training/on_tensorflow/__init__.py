"""The step and the feeding on TensorFlow, under `tf.distribute`."""
