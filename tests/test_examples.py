"""The programs in applications/ and the scripts in recipes/, run as a user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import FASHION, ROOT, run_python

WITHOUT_OUR_PACKAGE = (
    "import runpy, sys; sys.modules['keras_cnnfam'] = None; del sys.argv[0];"
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)


def figure(label, output):
    return float(re.search(rf"{label}: ([\d.]+)", output)[1])


@pytest.mark.slow
def test_own_fit_then_serving_with_tensorflow_alone(tmp_path):
    trained = run_python(ROOT / "applications/own_fit.py", "--out", tmp_path, "--epochs", 2)
    scorer = ROOT / "applications/score_saved_model.py"
    served = run_python("-c", WITHOUT_OUR_PACKAGE, scorer, tmp_path, FASHION)
    assert "images/s" in trained
    assert figure("Top-1", served) == pytest.approx(figure("Test accuracy", trained), abs=0.002)
    assert figure("Top-1", served) > 0.4


@pytest.mark.slow
def test_a_recipes_pieces_in_fit():
    output = run_python(ROOT / "applications/recipe_in_fit.py", 1)
    assert figure("learning_rate", output) == 0.1
    assert figure(" accuracy", output) > 0.3


@pytest.mark.skipif(os.name == "nt", reason="needs bash")
@pytest.mark.parametrize("script", sorted((ROOT / "recipes").glob("*.sh")), ids=lambda p: p.name)
def test_launch_scripts_and_their_examples_name_real_recipes(script):
    example = script.read_text().splitlines()[3].split()[2:]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for arguments in ([], example):
        command = [script, *arguments, "--show"]
        output = subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
        names_a_model = arguments and not arguments[0].startswith("-")
        assert f"\nmodel={arguments[0] if names_a_model else ''}" in output
