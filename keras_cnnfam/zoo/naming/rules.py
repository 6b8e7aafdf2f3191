"""What the namings are made of."""

import re
from collections.abc import Callable

Naming = Callable[[list[str]], list[str]]
Rule = tuple[str, str | Callable[..., str]]

BRANCH = re.compile(r"(.+)_branch(\d)_(\d)([ab]?)_(conv|bn)")
DENSE_LAYER = r"block(\d)_layer(\d+)_(\d)x\d_(conv|bn)"


def rules(*rules: Rule) -> Naming:
    """Return a naming from rules.

    The first pattern that fits a name gives a template, or a function of its groups.
    """

    def rename(name: str) -> str:
        for pattern, target in rules:
            if match := re.fullmatch(pattern, name):
                groups = [int(g) if g.isdigit() else g for g in match.groups("")]
                return target.format(*groups) if isinstance(target, str) else target(*groups)
        return name

    return lambda names: [rename(name) for name in names]
