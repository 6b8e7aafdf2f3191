"""The papers' analyses. Each writes a table and a plot into a folder, and returns the table."""

from keras_cnnfam.experiments.studies.ablating import ablations
from keras_cnnfam.experiments.studies.depth import degradation
from keras_cnnfam.experiments.studies.gates import excitations
from keras_cnnfam.experiments.studies.layer_responses import responses
from keras_cnnfam.experiments.studies.reuse import feature_reuse

__all__ = ["ablations", "degradation", "excitations", "feature_reuse", "responses"]
