"""Imports run one way. A module's part is the longest name in ORDER that it starts with."""

import ast

from support import ROOT

PACKAGE = ROOT / "keras_cnnfam"
# A part may import only from rows above its own.
ORDER = [
    "errors hardware lazy tables",
    "remote",
    "files",
    "card registry layers",
    "weights.peers",
    "weights.catalogue",
    "recipes graphs cnnz",
    "data optimization tracing",
    "saving classifier folding",
    "weights prediction",
    "applications",
    "creating analysis exporting",
    "importing training",
    "reporting",
    "experiments",
    "studies",
    "__init__",
    "cli",
    "__main__",
]
RANKS = {part: rank for rank, row in enumerate(ORDER) for part in row.split()}
# A file may name this model class, which in turn reads files.
ALLOWED = {("saving", "applications.flat_weights")}


def part_of(module):
    parts = [part for part in RANKS if f"{module}.".startswith(f"{part}.")]
    return max(parts, key=len, default=None)


def imported_by(source):
    """Inside functions too."""
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for package, _, inside in (name.partition(".") for name in names):
            if package == PACKAGE.name:
                yield inside if part_of(inside) else "__init__"


def backward_imports(module, source):
    own = part_of(module)
    assert own, f"Give {module} a place in ORDER."
    return {
        (module, target)
        for target in imported_by(source)
        if part_of(target) != own and RANKS[part_of(target)] >= RANKS[own]
    }


def test_imports_run_one_way():
    found = set()
    for path in PACKAGE.rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        found |= backward_imports(module, path.read_text())
    assert found == ALLOWED


def test_a_backward_import_is_found_however_it_is_written():
    for source in (
        "import keras_cnnfam.training.run",
        "from keras_cnnfam import training",
        "def f():\n from keras_cnnfam.training.run import train",
        "import keras_cnnfam as cf",
    ):
        assert backward_imports("layers.fire", source)
    assert not backward_imports("training.run", "from keras_cnnfam import layers")
