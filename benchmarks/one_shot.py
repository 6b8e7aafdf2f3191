"""An embedding model on Omniglot's 20 runs of 20-way one-shot matching.

python benchmarks/one_shot.py RUN one_shot_runs.npz

In the file, `query[r, i]` belongs with `support[r, answer[r, i]]`.
"""

import numpy as np
from absl import app

import keras_cnnfam as cf


def main(arguments: list[str]) -> None:
    model, runs = cf.load(arguments[1]), np.load(arguments[2])
    answers = runs["answer"]
    queries, supports = (
        cf.embed(model, np.concatenate(runs[key])).reshape(*answers.shape, -1)
        for key in ("query", "support")
    )
    chosen = (queries @ supports.swapaxes(1, 2)).argmax(-1)
    print(f"One-shot accuracy {np.mean(chosen == answers):.2%}, of {answers.size} queries")


if __name__ == "__main__":
    app.run(main)
