"""`cf.search`: its strategies, and its trials under kills and several workers."""

import collections
import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import optuna
import pytest
from runs import outcome, wait_until
from support import ROOT

import keras_cnnfam as cf
from keras_cnnfam._support import locking
from keras_cnnfam.experiments.search.choices import Choices
from keras_cnnfam.experiments.search.controller import Controller, Policy, Settings
from keras_cnnfam.experiments.search.strategies import STRATEGIES

SPACE = {name: [0, 1, 2, 3] for name in "abcdefgh"}
WORKER = """
import os, sys, time
import keras_cnnfam as cf
from keras_cnnfam._support import locking
locking._RENEWAL_SECONDS = 0.5
out, log, storage, hangs = sys.argv[1:]

def objective(choices):
    with open(log, "a") as file:
        print(os.getpid(), choices["x"], file=file)
    while hangs or len({line.split()[0] for line in open(log)}) < 3:  # until all have joined
        time.sleep(0.05)
    return choices["x"]

found = cf.search({"x": range(100)}, objective, trials=20, out=out, storage=storage or None)
print(sorted(trial.score for trial in found.trials))
"""


def hill(choices):
    return -sum((value - at % 4) ** 2 for at, value in enumerate(choices.values()))


def test_a_small_space_is_tried_once_over():
    seen, space = [], {"kernel": [3, 5, 3], "act": [np.tanh, lambda x: x, (1, 2)], "one": [None]}
    for strategy in STRATEGIES:
        seen.clear()
        found = cf.search(space, lambda c: seen.append(c) or c["kernel"], strategy=strategy)
        assert len(seen) == len(found.trials) == 6 and [x.choices for x in found.trials] == seen
        assert found.score == found.best["kernel"] == 5


@pytest.mark.parametrize("strategy", ["evolution", "controller", "tpe"])
def test_a_strategy_gives_better_trials_than_chance(strategy):
    def late_mean(name):
        found = cf.search(SPACE, hill, strategy=name, trials=80)
        return np.mean([trial.score for trial in found.trials[50:]])

    assert late_mean(strategy) > late_mean("random") / 2


@pytest.mark.parametrize("strategy", ["random", "evolution", "controller", "tpe"])
def test_an_interrupted_search_ends_as_an_unbroken_one(strategy, tmp_path):
    calls = itertools.count()

    def interrupted(choices):
        if next(calls) in (5, 6, 7, 8, 27):
            raise KeyboardInterrupt
        return hill(choices)

    options = {"strategy": strategy, "trials": 28, "seed": 3}
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            cf.search(SPACE, interrupted, out=tmp_path, **options)
        with (tmp_path / "trials.journal").open("a") as file:
            file.write('{"op_code":4,"worker')  # as a full disk leaves it
    resumed = cf.search(SPACE, interrupted, out=tmp_path, **options)
    assert next(calls) == 33
    whole = cf.search(SPACE, hill, **options)
    assert [(x.choices, x.score) for x in resumed.trials] == [
        (x.choices, x.score) for x in whole.trials
    ]
    with pytest.raises(cf.UsageError, match="seed was 3, is 4"):
        cf.search(SPACE, hill, out=tmp_path, **options | {"seed": 4})


def test_what_is_ruled_out_costs_no_trial():
    found = cf.search(SPACE, hill, trials=25, allows=lambda c: sum(c.values()) < 7)
    assert len(found.trials) == 25 and all(sum(x.choices.values()) < 7 for x in found.trials)
    with pytest.raises(cf.UsageError, match="ruled out"):
        cf.search({"a": [1, 2]}, hill, allows=lambda c: False)


@pytest.mark.parametrize("strategy", ["evolution", "controller", "tpe"])
def test_failures_are_recorded_and_the_search_goes_on(strategy):
    def objective(choices):
        if choices["a"] == 1:
            raise MemoryError("no room")
        return math.nan if choices["b"] == 1 else hill(choices)

    with pytest.warns(UserWarning, match="of 30 trials failed"):
        found = cf.search(SPACE, objective, strategy=strategy, trials=30)
    for trial in found.trials:
        assert (trial.status == "failed") == (1 in (trial.choices["a"], trial.choices["b"]))
        assert (trial.error == "MemoryError: no room") == (trial.choices["a"] == 1)


def test_an_objective_that_always_fails_ends_the_search_with_its_cause():
    with pytest.raises(cf.ExperimentFailed, match="All 20 trial") as caught:
        cf.search(SPACE, lambda choices: choices["misspelt"], strategy="random")
    assert isinstance(caught.value.__cause__, KeyError)


def test_weak_trials_stop_early():
    def objective(choices):
        yield from (hill(choices) + epoch for epoch in range(6))

    trials = cf.search(SPACE, objective, strategy="random", trials=60).trials
    lengths = collections.Counter((trial.status, len(trial.curve)) for trial in trials)
    assert lengths.keys() == {("stopped", 2), ("stopped", 4), ("done", 6)}
    assert max(trials, key=lambda trial: hill(trial.choices)).status == "done"


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"a": {1, 2}}, {}, "list of values"),
        ({"a": "xy"}, {}, "list of values"),
        ({}, {}, "dictionary"),
        ({"a": range(10**9)}, {}, "past the limit"),
        (SPACE, {"strategy": "best"}, "strategy must be"),
        (SPACE, {"objective": lambda choices: None}, "return or yield a number"),
        (SPACE, {"storage": "sqlite://"}, "needs out"),
        (SPACE, {"storage": "nonsense://me:secret@/x", "out": "o"}, "(?!.*secret)Cannot open"),
    ],
)
def test_mistakes_are_named(space, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cf.UsageError, match=message):
        cf.search(space, **{"objective": hill} | options)


def test_draws_cover_a_space_and_mutants_differ(rng):
    for _ in range(20):
        sizes = rng.integers(1, 5, rng.integers(1, 5)).tolist()
        choices = Choices({f"c{at}": range(size) for at, size in enumerate(sizes)})
        drawn = list(choices.shuffled(rng))
        assert sorted(drawn) == list(itertools.product(*map(range, sizes)))
        mutant = choices.mutated(drawn[0], rng, 2)
        assert mutant in drawn
        assert np.not_equal(mutant, drawn[0]).sum() == min(2, sum(size > 1 for size in sizes))


def test_the_controllers_gradient_is_that_of_its_objective(rng):
    policy, factors = Policy((2, 4, 3), 5, rng), rng.normal(size=6)
    policy.weights = {name: 8 * each for name, each in policy.weights.items()}
    picks = np.array(policy.sample(6, rng))

    def objective():
        tape = policy.unroll(picks)
        entropy = sum(-np.sum(np.exp(logs) * logs, 1) for logs, *_ in tape)
        return np.mean(factors * policy.log_chances(tape, picks) + 0.3 * entropy)

    before = objective()
    for name, gradient in policy.gradients(policy.unroll(picks), picks, factors, 0.3).items():
        policy.weights[name] += (nudge := 1e-7 * rng.normal(size=gradient.shape))
        assert objective() - before == pytest.approx(np.sum(nudge * gradient), rel=1e-3), name
        policy.weights[name] -= nudge


def test_the_controller_itself_learns_that_one_choice_depends_on_another(rng):
    controller = Controller((2, 2), Settings(units=16, rate=0.02, entropy_weight=0.2), 0)
    for _ in range(30):
        for picks in controller.policy.sample(20, rng):
            controller.learn(picks, float(picks[0] != picks[1]))
    drawn = collections.Counter(controller.policy.sample(500, rng))
    assert min(drawn[0, 1], drawn[1, 0]) > 100 and drawn[0, 0] + drawn[1, 1] < 50


def share_a_search(tmp_path, outs, storage=""):
    """One worker is killed in its first trial, and two others finish."""
    log = tmp_path / "log"

    def start(out, hangs=""):
        command = [sys.executable, "-c", WORKER, out, log, storage, hangs]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    doomed, *others = start(outs[0], "hangs"), start(outs[1]), start(outs[2])
    wait_until(lambda: log.exists() and log.read_text().count("\n") >= 3, doomed)
    doomed.kill()
    first, second = (json.loads(outcome(each)) for each in others)
    pids, tried = zip(*(map(int, x.split()) for x in log.read_text().splitlines()), strict=True)
    assert first == second == sorted(set(tried)) and len(first) == 20
    assert len(tried) == 21 and tried.count(tried[pids.index(doomed.pid)]) == 2
    assert len(set(pids)) == 3


def test_a_trial_that_keeps_killing_its_worker_is_blamed(tmp_path):
    def search(objective):
        return cf.search({"a": [1]}, objective, strategy="random", out=tmp_path)

    def copy_as_a_kill_leaves_it(choices):
        shutil.copy(tmp_path / "trials.journal", tmp_path / "left")
        raise KeyboardInterrupt

    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            search(copy_as_a_kill_leaves_it)
        (tmp_path / "left").replace(tmp_path / "trials.journal")
    with pytest.raises(cf.ExperimentFailed, match="died 3 times"):
        search(hill)


def test_workers_share_a_journal(tmp_path):
    share_a_search(tmp_path, [tmp_path / "found"] * 3)


@pytest.mark.slow
def test_a_live_worker_on_another_machine_keeps_its_trial_and_a_dead_one_loses_it(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(locking, "_RENEWAL_SECONDS", 0.1)
    calls, url = [], f"sqlite:///{tmp_path}/trials.db"

    def search(machine, objective):
        return cf.search({"a": [1]}, objective, out=tmp_path / machine / "found", storage=url)

    def slow_then_lost(choices):
        calls.append("began")
        time.sleep(2.5)
        calls.append("lost")
        raise SystemExit

    with ThreadPoolExecutor() as pool:
        first = pool.submit(search, "one", slow_then_lost)
        while not (calls or first.done()):
            time.sleep(0.01)
        assert search("two", lambda choices: calls.append("taken") or 7).score == 7
    assert calls == ["began", "lost", "taken"]


@pytest.fixture
def postgres():
    """The URL of a new server that listens on a socket in its own folder."""
    programs = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not (initdb := next(filter(None, programs), None)):
        pytest.skip("Needs PostgreSQL: apt install postgresql, or conda-forge's postgresql.")
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # as it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "nobody")

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **user)

        run("initdb", "-A", "trust", "-U", "searcher")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-k {folder} -c listen_addresses=", "start")
        yield f"postgresql+psycopg://searcher@/postgres?host={folder}"
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.mark.slow
def test_machines_share_a_postgresql_database(postgres, tmp_path):
    share_a_search(tmp_path, [tmp_path / machine / "found" for machine in "abc"], postgres)
    (name,) = optuna.get_all_study_names(postgres)
    study = optuna.load_study(study_name=name, storage=postgres)
    assert len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE])) == 20
    assert study.best_value == int(study.best_params["x"])
    assert not list(tmp_path.glob("*/found/*.journal"))


def test_a_stored_search_goes_on(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/v1/search", tmp_path / "search")
    space = {"kernel": [3, 5], "act": [None, "relu"]}
    found = cf.search(space, lambda choices: 0, strategy="random", out=folder)
    assert [trial.score for trial in found.trials] == [
        *(x.choices["kernel"] for x in found.trials[:3]),
        0,
    ]
