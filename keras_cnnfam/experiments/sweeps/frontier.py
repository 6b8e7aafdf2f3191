"""The Pareto front of accuracy against cost, and its knee."""

from collections.abc import Sequence

Pair = tuple[float, float]  # cost, accuracy


def pareto_front(pairs: Sequence[Pair]) -> list[int]:
    """Return the indices, cheapest first, of the points that beat all that cost no more."""
    front: list[int] = []
    for index in sorted(range(len(pairs)), key=lambda i: (pairs[i][0], -pairs[i][1])):
        if not front or pairs[index][1] > pairs[front[-1]][1]:
            front.append(index)
    return front


def knee(pairs: Sequence[Pair]) -> int | None:
    """Return the front's point that is furthest above the line between its ends, if any is."""
    front = pareto_front(pairs)
    if len(front) < 3:
        return None
    (least, worst), (most, best) = pairs[front[0]], pairs[front[-1]]

    def height(index: int) -> float:
        cost, accuracy = pairs[index]
        return (accuracy - worst) / (best - worst) - (cost - least) / (most - least)

    highest = max(front[1:-1], key=height)
    return highest if height(highest) > 1e-9 else None
