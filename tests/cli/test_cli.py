import json
import os
import platform
import re
import subprocess
import sys

import pytest
from support import run_python

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def cnnfam(*arguments, env=None):
    command = [sys.executable, "-m", "keras_cnnfam", *map(str, arguments)]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TF_")} | (env or {})
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def test_importing_and_listing_touch_nothing():
    program = """
import os, sys
before = dict(os.environ)
import keras_cnnfam
from keras_cnnfam.cli.main import main
assert main(["list"]) == main(["list", "recipes"]) == main(["train", "--help"]) == 0
assert os.environ == before and not {"keras", "tensorflow"} & sys.modules.keys()
"""
    output = run_python("-c", program)
    assert all(name in output for name in (*cf.list_models(), *cf.list_recipes(), "--data"))


@pytest.mark.slow
def test_importing_every_part_changes_no_keras_setting():
    program = """
import os, keras
def state():
    config = keras.config
    return dict(os.environ), config.dtype_policy().name, config.floatx(), config.image_data_format()
before = state()
from keras_cnnfam import *
print(state() == before)
"""
    assert run_python("-c", program).strip() == "True"


@pytest.mark.slow
def test_the_quick_start(tmp_path):
    done = cnnfam("train", "quickstart")
    assert (done.returncode, done.stderr) == (0, "")
    assert "images/s" in done.stdout
    assert "validation accuracy" in done.stdout and "images/s" in done.stdout
    assert json.loads((tmp_path / "runs/quickstart/metrics.json").read_text())["top1"] >= 0.85


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the trap is x86's")
@pytest.mark.slow
def test_a_last_batch_of_one_avoids_onednns_reference_convolution(small_npz, tmp_path):
    settings = ["data.image_size=14", "batch_size=16", "steps=2", "test.protocols=dense"]
    done = cnnfam(
        *("train", "quickstart", "--data", small_npz, "--set", *settings, "test.scales=14"),
        env={"ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1"},
    )
    assert done.returncode == 0, done.stderr
    convolutions = [line for line in done.stdout.splitlines() if ",convolution," in line]
    assert convolutions
    assert not [line for line in convolutions if "ref:any" in line or "mb1_" in line]
    record = json.loads((tmp_path / "runs/quickstart/recipe.json").read_text())["runtime"]
    assert (record["onednn"], record["precision"]) == ("on", "float32")


@pytest.mark.slow
def test_a_mistake_found_after_tensorflow_starts_is_still_one_line():
    done = cnnfam("train", "quickstart", "--data", "absent")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train", "takes one recipe"),
        ("train quikstart", "Did you mean 'quickstart'"),
        ("train quickstart --outt x", "Did you mean '--out'"),
        ("train quickstart --out", "--out"),
        ("train quickstart --set epochs", "KEY=VALUE"),
        ("train quickstart --set=optimizer.lrr=1", "Did you mean 'optimizer.lr'"),
        ("train quickstart --strategy many", "strategy must be one of"),
        ("train quickstart --precision half", "precision must be one of"),
        ("summary resnet5", "Did you mean"),
        ("summary absent.keras", "does not exist"),
        ("finetune", "takes one folder"),
        ("finetune photos --model resnet20", "no pretrained weights"),
        ("finetune photos --epochs 0", "epochs must be"),
        ("finetune photos", "'photos' does not exist"),
        ("evaluate resnet18", "name labelled images with --data"),
        ("evaluate resnet18 --protocol 5-crop", "--protocol must be"),
        ("explain resnet18 absent.jpg", "not a file"),
        ("export resnet18", "takes a model and --out"),
        ("export resnet18 --out m --format tf", "--format must be"),
        ("list model", "Did you mean 'models'"),
        ("list --min_top1 0.75", "a percentage"),
        ("list --sort speed", "--sort must be"),
        ("list recipes --budget 5ms", "Use --match"),
    ],
)
def test_mistakes_are_one_line_and_status_2(command, message, capsys):
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_each_commands_help_has_an_example_of_its_own_flags(capsys):
    assert main(["--help"]) == 0
    commands = re.findall(r"^  (\w+)", capsys.readouterr().out, re.M)
    assert len(commands) == 16
    for command in commands:
        assert main([command, "--help"]) == 0
        text = capsys.readouterr().out
        (example,) = re.findall(rf"^Example: cnnfam {command}\b.*", text, re.M)
        assert set(re.findall(r"--\w+", example)) <= set(re.findall(r"^  (--\w+)", text, re.M))
        assert "--logtostderr" not in text and "repeat this option" not in text


def test_summary_and_show(capsys):
    assert main(["summary", "squeezenet"]) == 0
    assert main(["train", "mobilenet_imagenet", "--show", "--set", "seed=3"]) == 0
    output = capsys.readouterr().out
    for expected in ("fire2_squeeze_conv", "55x55x16", "1,248,424", "seed=3", "epochs=100  # open"):
        assert expected in output


def listed(capsys, command):
    """The first cell of each row, with the rest of the row."""
    assert main(["list", *command.split()]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line]
    return {row[0]: row[1:] for row in rows if row[0] in (*cf.list_models(), *cf.list_weights())}


def test_list_keeps_what_passes_every_filter(capsys):
    assert list(listed(capsys, "--match MobileNet_ --budget 2Mparams --sort params")) == [
        "mobilenet_025",
        "mobilenet_050",
    ]
    small = listed(capsys, "--budget 20MB --budget 600Mmacs --min_top1 70")
    assert "mobilenet" in small
    assert not {"mobilenet_050", "resnet18", "resnet20"} & small.keys()


def test_list_sorts_and_filters_weights_by_their_time(capsys):
    times = [float(row[3]) for row in listed(capsys, "weights --sort milliseconds").values()]
    assert times == sorted(times) and len(times) == len(cf.list_weights())
    limit = times[len(times) // 2]
    assert len(listed(capsys, f"weights --budget {limit}ms")) == sum(x <= limit for x in times)
    assert not listed(capsys, "weights --min_top1 99")
