"""`cnnfam search`: its spaces, its children, and what it leaves."""

import importlib
import json
import os
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from shapes import draw_scenes, write_coco
from targets import write_shades

import keras_cnnfam as cf
from keras_cnnfam._support.quantities import parse_budget
from keras_cnnfam.cli.main import main
from keras_cnnfam.experiments.search import isolation, networks
from keras_cnnfam.experiments.search.candidates import Candidates
from keras_cnnfam.experiments.search.cell_drawing import draw_cells
from keras_cnnfam.experiments.search.cells import canonical, cell_choices, genotype_of
from keras_cnnfam.experiments.search.children import Children
from keras_cnnfam.experiments.search.choices import Choices
from keras_cnnfam.experiments.search.spaces import SPACES, Request, space_named
from keras_cnnfam.layers.genotype import OPERATIONS
from keras_cnnfam.layers.nesting import leaf_layers

CELLS = Choices(cell_choices())


def test_the_cells_are_the_papers_fifty_choices():
    assert len(CELLS.sizes) == 50 and np.prod(CELLS.sizes, dtype=float) == pytest.approx(
        5.2e36, 0.01
    )
    assert cell_choices()["reduction.b5.op2"] == list(OPERATIONS)


def test_equal_cells_have_one_spelling_and_others_do_not(rng):
    def unfolded(blocks):
        states = {"p": "p", "h": "h"}
        for number, (op1, first, op2, second, combine) in enumerate(blocks, 1):
            sides = sorted([f"{op1}({states[first]})", f"{op2}({states[second]})"])
            states[f"b{number}"] = f"{combine}{sides}"
        return sorted(states.values())

    for _, picks in zip(range(30), CELLS.shuffled(rng), strict=False):
        chosen = CELLS.values(picks)
        parts = ("op1", "input1", "op2", "input2", "combine")
        drawn = [[chosen[f"normal.b{n}.{part}"] for part in parts] for n in range(1, 6)]
        blocks = genotype_of(chosen)["normal"]["blocks"]
        assert unfolded(blocks) == unfolded(drawn)
        assert canonical([[*x[2:4], *x[:2], x[4]] for x in drawn]) == canonical(blocks) == blocks
    a, b = ["max_3x3", "h", "sep_3x3", "p", "add"], ["conv_1x1", "p", "identity", "p", "add"]
    of_first, of_second = (["avg_3x3", x, "identity", "h", "add"] for x in ("b1", "b2"))
    assert (
        canonical([a, b, of_first]) == canonical([b, a, of_second]) != canonical([b, a, of_first])
    )


def test_a_genotype_file_builds_and_is_drawn(rng, tmp_path):
    genotype = genotype_of(CELLS.values(next(CELLS.shuffled(rng))))
    (file := tmp_path / "genotype.json").write_text(json.dumps(genotype), "utf-8-sig")
    assert cf.applications.nasnet.read_genotype(file) == genotype
    texts = [text.get_text() for text in draw_cells(genotype).axes[1].texts]
    operations = [x for block in genotype["reduction"]["blocks"] for x in block[:4:2]]
    assert [text for text in texts if text in OPERATIONS] == operations


@pytest.mark.parametrize("name", SPACES)
def test_each_space_gives_a_shorter_child(name, small_npz, rng):
    candidates = Candidates(Request(SPACES[name], str(small_npz)))
    choices = Choices(candidates.choices)
    chosen = choices.values(next(choices.shuffled(rng)))
    full, child = candidates.full(chosen), candidates.child(chosen)
    assert child.epochs * 6 <= full.epochs and child.data.holdout >= 0.1
    given = [*full.settings().values()]
    assert all(x in given for x in ([genotype_of(chosen)] if "nasnet" in name else chosen.values()))


def test_equal_networks_share_a_key_and_a_budget_rules_out(small_npz):
    choices = {"depth": [8], "bn_momentum": [0.9], "optimizer.lr": [0.1]}
    request = Request(space_named("resnet8"), str(small_npz), choices=choices)
    children = Children(replace(request, budget=parse_budget("100k params")))
    first = children.vet({"stride_in": "1x1"})
    assert (
        first.facts["params"] == cf.cost(cf.create_model("resnet8", input_shape=(14, 14, 1))).params
    )
    assert children.vet({"stride_in": "3x3"}) == first  # which only a bottleneck heeds
    assert children.vet({"optimizer.lr": 0.5}).key != first.key
    assert children.vet({"depth": 14}) is None


def test_a_weak_child_stops_and_the_test_set_has_no_say(small_npz, tmp_path):
    arrays = dict(np.load(small_npz))
    np.savez(other := tmp_path / "other.npz", **arrays | {"y_test": arrays["y_test"][::-1]})
    request = Request(SPACES["recipe"], None, fixed={"model": "resnet8"})
    whole, stopped = (
        Children(replace(request, data=str(data))).try_out({"optimizer.lr": 0.01}, bars)
        for data, bars in ((small_npz, {2: 0.0}), (other, {2: 1.01}))
    )
    assert (whole["status"], len(whole["curve"]), whole["score"]) == (
        "done",
        5,
        max(whole["curve"]),
    )
    assert (stopped["status"], stopped["curve"]) == ("stopped", whole["curve"][:2])


def test_a_killed_process_is_a_failure_and_an_old_one_is_renewed(monkeypatch):
    monkeypatch.setattr(isolation, "_CALLS_IN_A_LIFE", 2)
    isolated = isolation.Isolated(partial(importlib.import_module, "os"))
    with pytest.raises(ChildProcessError, match="status 3"):
        isolated.call("_exit", 3)
    with pytest.raises(MemoryError, match="killed"):
        isolated.call("system", "kill -9 $PPID")
    first, second, third = (isolated.call("getpid") for _ in range(3))
    isolated.close()
    assert os.getpid() != first == second != third


@pytest.mark.slow
def test_the_command_leaves_a_recipe_that_is_the_winners(small_npz, tmp_path, capfd):
    command = [
        "search",
        "resnet8",
        "--data",
        str(small_npz),
        "--out",
        str(tmp_path),
        "--set=epochs=1",
    ]
    command += ["--choose", "depth=8,9,20", "--budget", "0.5MB", "--finalists=1"]
    assert main(command) == 0
    printed, done = capfd.readouterr().out, json.loads((tmp_path / "results.json").read_text())
    assert {row["depth"]: row["status"] for row in done["rows"]} == {8: "done", 9: "failed"}
    assert "past the budget" in printed and "6n+2" in printed and "with depth=8" in printed
    (final,) = done["finalists"]
    run, recipe = tmp_path / final["run"], cf.get_recipe(tmp_path / "best_recipe.txt")
    assert recipe == cf.get_recipe(run)
    assert cf.train(recipe, run, verbose=False)["top1"] == final["top1"]
    arguments = json.loads((tmp_path / "best_arguments.json").read_text())
    built = cf.applications.ResNetCIFAR(input_shape=(14, 14, 1), **arguments)
    assert built.count_params() == cf.load(run).count_params()


class InThisProcess:
    """Stands in for `Isolated`, to spare each case the start of a backend."""

    def __init__(self, make):
        self.children = Children(make.args[0])

    def call(self, method, *arguments):
        return getattr(self.children, method)(*arguments)

    def close(self):
        del self.children


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", ["detection", "multilabel", "regression", "embedding", "geolocation"]
)
def test_every_task_can_be_searched(task, tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "Isolated", InThisProcess)
    if task == "detection":
        data = tmp_path / "data"
        write_coco(data / "train", draw_scenes(20))
        settings = ["--choose=depth=14", "--set=resolution=96"]
    else:
        data = write_shades(tmp_path / "data", 240)[task]
        settings = ["--choose=depth=8"]
    command = ["search", "resnet20", f"--data={data}", f"--task={task}", f"--out={tmp_path / 'o'}"]
    assert main([*command, *settings, "--set=epochs=1"]) == 0
    done = json.loads((tmp_path / "o/results.json").read_text())
    (row,), (final,) = done["rows"], done["finalists"]
    model = cf.load(tmp_path / "o" / final["run"])
    units = [x for x in leaf_layers(model) if re.search(r"stage1_block\d_1_conv", x.name)]
    assert row["status"] == "done" and 6 * len(units) + 2 == row["depth"]
    assert cf.Card.of(model).task == task
    assert cf.get_recipe(tmp_path / "o/best_recipe.txt").task == task
