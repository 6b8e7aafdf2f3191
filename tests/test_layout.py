"""Nothing outside a task's folder names that task."""

import ast

from support import ROOT

from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.registry import TASKS

PACKAGE = ROOT / "keras_cnnfam"
REGISTRY = ("task_names.py", "tasks/__init__.py", "tasks/registry.py")
# The papers' recipes name their tasks, and so do the files that earlier releases stored.
EXEMPT = (*REGISTRY, "recipes/mobilenet_tasks.py", "formats/card_migrations.py")
# These have "segmentation" as a word of COCO's files, and of folders' names.
EXEMPT += ("data/readers/annotations/coco.py", "data/readers/layout_names.py")
NAMES = set(TASK_FOR.values())
CLASSES = {TASKS[name].__name__ for name in NAMES}


def mentions(source):
    """Yield each import from a task's folder, use of its class, and use of its name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                parts = f"{node.module}.{alias.name}".split(".")
                if parts[1:2] == ["tasks"] and {*parts[2:3]} & (NAMES | CLASSES):
                    yield node.lineno
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            if node.value in NAMES or any(f"--task {name}" in node.value for name in NAMES):
                yield node.lineno
        elif isinstance(node, ast.Attribute) and node.attr in {*CLASSES, "has_boxes"}:
            yield node.lineno


def test_the_check_sees_each_way_to_name_a_task():
    for source in (
        "from keras_cnnfam.tasks.detection.task import MOST",
        "from keras_cnnfam.tasks import Regression",
        "task.name == 'embedding'",
        "cf.tasks.MultiLabel()",
    ):
        assert list(mentions(source)) == [1]


def test_nothing_outside_a_tasks_folder_names_it():
    found = []
    for file in PACKAGE.rglob("*.py"):
        path = file.relative_to(PACKAGE)
        is_in_a_task = path.parts[0] == "tasks" and path.parts[1] in NAMES
        if not is_in_a_task and path.as_posix() not in EXEMPT:
            found += [f"{path}:{line}" for line in mentions(file.read_text())]
    assert not found
