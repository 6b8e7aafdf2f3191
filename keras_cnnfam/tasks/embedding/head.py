"""A new embedding layer: the features' main axes, once the spread within identities is even."""

import numpy as np

from keras_cnnfam.tasks.head_fit import ClassSums


class ProjectionFit(ClassSums):
    def solve(self) -> list[np.ndarray]:
        (_, within), images = self.means_and_covariance(), self._counts.sum()
        spreads, axes = np.linalg.eigh(within)
        whitening, centre = axes / np.sqrt(spreads), self._sums.sum(0) / images
        total = whitening.T @ (self._products / images - np.outer(centre, centre)) @ whitening
        shape = self.head.kernel.shape
        kernel = (whitening @ np.linalg.eigh(total)[1][:, ::-1])[:, : shape[-1]]
        kernel = np.pad(kernel, ((0, 0), (0, shape[-1] - kernel.shape[1])))
        return [kernel.reshape(shape), -centre @ kernel]
