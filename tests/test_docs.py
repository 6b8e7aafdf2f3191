import importlib
import re
import shlex
import tomllib
from unittest import mock

import pytest
from support import ROOT, run_python

from keras_cnnfam.zoo.variants import VARIANTS

PAGES = [ROOT / "README.md", ROOT / "recipes/README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(VARIANTS):  # or a model that an example registers would outlast it
        exec(code, {})


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"(?<!\")\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize(
    "package",
    [
        "",
        ".applications",
        ".layers",
        ".data",
        ".data.ops",
        ".studies",
        ".training",
        ".tasks",
        ".recipes",
    ],
)
def test_every_public_name_has_a_docstring(package):
    module = importlib.import_module(f"keras_cnnfam{package}")
    assert module.__all__
    assert not [name for name in module.__all__ if not getattr(module, name).__doc__]


def test_the_model_table_is_current():
    assert (ROOT / "docs/model_table.md").read_text() == run_python(ROOT / "tools/model_table.py")


def test_the_jax_install_names_every_dependency_but_tensorflows():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (named,) = re.findall(r"^pip install jax (.*)", (ROOT / "docs/devices.md").read_text(), re.M)
    with_keras = {"numpy", "rich"}
    for_tensorflow = {"tensorflow", "tensorflow-datasets", "importlib-resources"}
    for_tensorflow |= {"ai-edge-litert", "flatbuffers", "psutil", "pycocotools", "scipy"}
    assert {each.partition(">")[0] for each in declared} - set(shlex.split(named)) == (
        with_keras | for_tensorflow
    )


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest$", (ROOT / "README.md").read_text(), re.M)
    assert command in (ROOT / ".ci/run").read_text()
