import re
import shlex
import tomllib
from unittest import mock

import pytest
from support import ROOT

from keras_cnnfam.zoo.variants import VARIANTS
from manual import generated_diagrams, generated_pages

PAGES = sorted([*ROOT.glob("*.md"), ROOT / "recipes/README.md", *ROOT.glob("docs/**/*.md")])
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}", marks=[pytest.mark.slow] * ("cf.train(" in code))
    for page in PAGES
    if page.parent.name not in ("tutorials", "reference")  # which have tests of their own
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(VARIANTS):  # or a model that an example registers would outlast it
        exec(code, {})


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        for target in re.findall(r"(?<!\")\]\(([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize(
    "generate", [generated_pages, pytest.param(generated_diagrams, marks=pytest.mark.slow)]
)
def test_what_comes_from_the_code_is_current(generate):
    for path, text in generate().items():
        assert path.read_text(encoding="utf-8") == text, "Run tools/update_docs.py."


def test_the_jax_install_names_every_dependency_but_tensorflows():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    page = (ROOT / "docs/guides/devices.md").read_text()
    (named,) = re.findall(r"^pip install jax (.*)", page, re.M)
    with_keras = {"h5py", "numpy", "rich"}
    for_tensorflow = {"tensorflow", "tensorflow-datasets", "importlib-resources"}
    for_tensorflow |= {"ai-edge-litert", "av", "flatbuffers", "pycocotools"}
    assert {each.partition(">")[0] for each in declared} - set(shlex.split(named)) == (
        with_keras | for_tensorflow
    )


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest$", (ROOT / "README.md").read_text(), re.M)
    assert command in (ROOT / ".ci/run").read_text()
