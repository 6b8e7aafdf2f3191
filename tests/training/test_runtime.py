"""The choice of devices, precision, XLA and oneDNN. No real GPU or TPU is involved."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, build, pixels, small_side, tiny_recipe

import keras_cnnfam as cf
from keras_cnnfam._support import onednn
from keras_cnnfam.cli.main import main
from keras_cnnfam.graph.precision import set_precision
from keras_cnnfam.tasks.registry import task_of
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.on_tensorflow.strategies import make_strategy
from keras_cnnfam.training.options import Options
from keras_cnnfam.training.run import make_engine
from keras_cnnfam.training.run_data import sets_for

pytestmark = pytest.mark.usefixtures("without_exports")


def test_a_batch_must_divide_among_the_devices(mirrored):
    with pytest.raises(cf.UsageError, match="does not divide among 2 devices"):
        make_engine(Options(strategy=mirrored)).check(
            tiny_recipe("x.npz", batch_size=6, accumulation=2)
        )


def test_several_gpus_are_mirrored(monkeypatch):
    assert make_strategy(Options()).num_replicas_in_sync == 1
    over_cpus = make_strategy(Options(strategy="mirrored"))
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: ["GPU:0", "GPU:1"])
    assert make_strategy(Options()) is over_cpus


@pytest.mark.parametrize(
    ("generations", "precision"),
    [([6], "float32"), ([7], "mixed_float16"), ([9], "mixed_bfloat16"), ([8, 7], "mixed_float16")],
)
def test_the_oldest_gpu_decides_the_precision(generations, precision, monkeypatch):
    engine, model = make_engine(Options()), build("resnet")
    engine.device = "GPU"
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: generations)
    monkeypatch.setattr(
        tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": (gpu, 0)}
    )
    chosen = engine.prepare(task_of(model), tiny_recipe("x.npz"))
    assert (chosen["precision"], chosen["xla"]) == (precision, True)


@pytest.mark.slow
def test_out_of_memory_names_an_accumulation_that_then_resumes(small_npz, tmp_path, capsys):
    class Exhausted(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 1:
                tf.zeros((2**30, 2**20))

    with pytest.raises(MemoryError, match=r"on 16 images.*--set accumulation=2,"):
        cf.train(tiny_recipe(small_npz), tmp_path, callbacks=[Exhausted()], verbose=False)
    assert cf.train(tiny_recipe(small_npz, accumulation=2), tmp_path)["epochs"] == 2
    assert "Resuming from step 5 of 10" in capsys.readouterr().out


@pytest.fixture
def tpu_calls(monkeypatch):
    """Stand-ins for the start-up, which end in two CPU replicas."""
    calls = []

    class Strategy(tf.distribute.MirroredStrategy):
        def __init__(self, resolver):
            calls.append(f"TPUStrategy{resolver}")
            super().__init__(["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice())

    monkeypatch.setattr(tf.distribute, "TPUStrategy", Strategy)
    monkeypatch.setattr(
        tf.distribute.cluster_resolver, "TPUClusterResolver", lambda tpu: f"<{tpu}>"
    )
    for owner, name in (
        (tf.config, "experimental_connect_to_cluster"),
        (tf.tpu.experimental, "initialize_tpu_system"),
    ):
        monkeypatch.setattr(owner, name, lambda found, name=name: calls.append(f"{name}{found}"))
    return calls


def test_tpu_start_up_and_choices(tpu_calls, small_npz):
    engine, recipe = make_engine(Options(tpu="pod")), tiny_recipe(small_npz, data__mixup=0.2)
    assert " ".join(tpu_calls) == (
        "experimental_connect_to_cluster<pod> initialize_tpu_system<pod> TPUStrategy<pod>"
    )
    task = cf.tasks.Classification()
    job = Job(recipe, task, sets_for(recipe, task, None), engine.sample)
    with engine.scope():
        model = job.build_model()
        chosen = engine.prepare(job.task, recipe)
        step = engine.make_step(job, cf.training.SGD(), model.trainable_weights)
    assert (engine.device, chosen["precision"], engine.steps_per_call) == (
        "TPU",
        "mixed_bfloat16",
        32,
    )
    specs = engine.feed(step, job, 0, 0).element_spec.values()
    shapes = [
        each.shape for spec in specs for each in tf.nest.flatten(spec, expand_composites=True)
    ]
    assert shapes == [(8, 14, 14, 1)] * 2 + [(8,)] * 2 + [(8, 10)] * 2


def test_an_absent_tpu_is_a_clear_error(tpu_calls, monkeypatch):
    def refuse(resolver):
        raise tf.errors.NotFoundError(None, None, "no such system")

    monkeypatch.setattr(tf.tpu.experimental, "initialize_tpu_system", refuse)
    with pytest.raises(cf.UsageError, match=r"No TPU answered at 'local'.*no such system"):
        make_engine(Options(strategy="tpu"))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["resnext", "densenet", "mobilenet", "alexnet", "nasnet"])
def test_the_step_compiles_under_xla_in_bfloat16(family):
    side = small_side(family)
    model = build(family, input_shape=(side, side, 3), classes=2)
    set_precision(model, "mixed_bfloat16")
    before = model.trainable_weights[-1].numpy()
    step = cf.training.TrainStep(model, cf.training.SGD(0.01, global_clipnorm=1.0), xla=True)
    batch = tf.data.Dataset.from_tensors((pixels(4, side, side, 3), tf.one_hot([0, 0, 0, 1], 2)))
    assert all(np.isfinite(row["loss"]) for row in step(step.feed(batch.repeat()), 2))
    assert not np.array_equal(model.trainable_weights[-1], before)


@pytest.fixture
def processor(monkeypatch):
    def pretend(*flags):
        monkeypatch.setattr(onednn, "cpu_flags", lambda: frozenset(flags))
        monkeypatch.setattr(onednn.platform, "machine", lambda: "x86_64")
        monkeypatch.setattr(os, "environ", {})

    return pretend


@pytest.mark.parametrize(
    ("flag", "batch", "users", "chosen"),
    [
        ("avx2", 2, None, "on"),
        ("avx2", 1, None, "off"),
        ("avx512f", 1, None, "on"),
        ("avx2", 8, "0", "off"),
    ],
)
def test_onednn_choice(flag, batch, users, chosen, processor):
    processor(flag)
    if users:
        os.environ[onednn.VARIABLE] = users
    onednn.choose(batch)
    assert onednn.setting() == chosen


def test_training_on_single_images_in_the_trap_is_refused(processor):
    processor("avx2")
    os.environ[onednn.VARIABLE] = "1"
    with pytest.raises(cf.UsageError, match="TF_ENABLE_ONEDNN_OPTS=0"):
        make_engine(Options()).check(tiny_recipe("x.npz", batch_size=4, accumulation=4))


@pytest.mark.parametrize(
    ("flag", "family", "precision"),
    [
        ("avx512_bf16", "resnet", "mixed_bfloat16"),
        ("avx512_bf16", "mobilenet", "mixed_bfloat16"),
        ("avx2", "resnet", "float32"),
    ],
)
def test_precision_choice(flag, family, precision, processor):
    model = build(family)
    processor(flag)
    assert (
        make_engine(Options()).prepare(task_of(model), tiny_recipe("x.npz"))["precision"]
        == precision
    )


def test_a_stock_depthwise_layer_keeps_float32(processor):
    steps = [keras.layers.DepthwiseConv2D(3, 2), keras.layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 3)), *steps, keras.layers.Dense(3, "softmax")])
    processor("avx512_bf16")
    chosen = make_engine(Options()).prepare(task_of(model), tiny_recipe("x.npz"))
    assert chosen["precision"] == "float32"


def test_set_precision_reaches_the_convolutions():
    model = build("resnet")
    set_precision(model, "mixed_bfloat16")
    function = tf.function(model).get_concrete_function(tf.zeros((2, 32, 32, 3)))
    dtypes = {op.outputs[0].dtype for op in function.graph.get_operations() if op.type == "Conv2D"}
    assert (dtypes, function.outputs[0].dtype) == ({tf.bfloat16}, tf.float32)


def test_an_unused_nvidia_card_is_named_and_memory_may_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("keras_cnnfam._support.processors._NVIDIA_SIGNS", [tmp_path])
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    with pytest.warns(UserWarning, match="NVIDIA card"):
        make_engine(Options())
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


def test_apples_gpu_gets_no_xla(monkeypatch):
    engine, task = make_engine(Options(precision="float32")), task_of(build("resnet"))
    engine.device = "GPU"
    monkeypatch.setattr("sys.platform", "darwin")
    assert not engine.prepare(task, tiny_recipe("x.npz"))["xla"]


@pytest.mark.parametrize(
    "command",
    [
        "finetune x",
        "distill {} --student resnet8 --data x",
        "compress {} --out x",
        "sweep resnet8",
        "study degradation --data x",
    ],
)
def test_every_training_command_takes_the_device_flags(command, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    arguments = command.split()
    teacher = ROOT / "tests/stored/0.1.0/teacher.keras"
    assert main([*(each.format(teacher) for each in arguments), "--strategy", "many"]) == 2
    assert "strategy must be one of" in capsys.readouterr().err
