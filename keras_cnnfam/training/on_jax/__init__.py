"""The step and the feeding on JAX. Nothing here imports TensorFlow."""
