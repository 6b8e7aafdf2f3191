"""A CIFAR-10 recipe's training at one size of image: our trainer, and compiled PyTorch."""

from collections import defaultdict
from typing import Any

from keras_cnnfam._support import onednn
from side_by_side import whole_trainer
from side_by_side.racing import Step
from side_by_side.torch_networks import best_device

_POLYNOMIAL = (3.4445, -4.7750, 2.0315)
_FOREVER = 100_000  # epochs


def ours(name: str, side: int, precision: str, steps: int) -> Step:
    """With its augmentation, and the scoring of one batch after each epoch."""
    onednn.choose(smallest_batch=2)
    import keras_cnnfam as cf

    sizes = {"data.image_size": side, "data.first_size": 0, "data.holdout": 0, "keep": "last"}
    recipe = cf.get_recipe(name, sizes | {"epochs": _FOREVER})
    data = whole_trainer.noise(recipe.batch_size)
    return whole_trainer.paused(recipe, None, data, precision=precision, steps_per_call=steps)


def network_of(name: str) -> dict[str, Any]:
    import keras_cnnfam as cf

    recipe = cf.get_recipe(name)
    return cf.create_model(recipe.model, classes=10, **recipe.model_args).get_config()


def pytorch(network: Any, batch_size: int, side: int, precision: str, steps: int) -> Step:
    """The same network and the same work of Muon, on one batch that is already in memory."""
    import torch

    from side_by_side.torch_twin import Twin

    device = best_device()
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")  # as JAX and TensorFlow do on a GPU
    layout = {"device": device, "memory_format": torch.channels_last}
    twin, mode = Twin(network).to(**layout), "reduce-overhead" if device == "cuda" else None
    images = torch.randn(batch_size, 3, side, side).to(**layout)
    labels = torch.arange(batch_size, device=device) % 10

    @torch.compile(mode=mode)
    def loss_of(images: Any) -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=precision != "float32"):
            return torch.nn.functional.cross_entropy(twin(images), labels, label_smoothing=0.1)

    alike = defaultdict(list)
    for weight in twin.parameters():
        alike[weight.shape if weight.ndim > 1 else None].append(weight)
    vectors, groups = alike.pop(None), list(alike.values())
    adam = torch.optim.Adam(vectors, 1e-3, fused=True)
    velocities = [torch.stack(group).detach().flatten(2) * 0 for group in groups]
    for velocity in velocities:
        torch._dynamo.mark_static_address(velocity)  # or it could not be in a CUDA graph
    turn = torch.compile(_muon, mode=mode)

    def step() -> int:
        for _ in range(steps):
            torch.compiler.cudagraph_mark_step_begin()
            twin.zero_grad()
            loss_of(images).backward()
            adam.step()
            with torch.no_grad():
                turn(groups, [[weight.grad for weight in group] for group in groups], velocities)
        groups[0][0].sum().item()  # waits for a GPU
        return steps * batch_size

    return step


def _muon(groups: list[list[Any]], gradients: list[list[Any]], velocities: list[Any]) -> None:
    """Each group's kernels have one shape, and are made orthogonal together."""
    import torch

    def unit(x: Any) -> Any:
        return x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)

    a, b, c = _POLYNOMIAL
    for group, listed, velocity in zip(groups, gradients, velocities, strict=True):
        gradient = torch.stack(listed).flatten(2)
        x = unit(gradient.lerp(velocity.lerp_(gradient, 0.2), 0.8))
        x = x.mT if (is_tall := x.shape[1] > x.shape[2]) else x
        for _ in range(5):
            gram = x @ x.mT
            x = a * x + (b * gram + c * gram @ gram) @ x
        for weight, direction in zip(group, unit(x.mT if is_tall else x), strict=True):
            weight.sub_(1e-3 * weight.norm() * direction.reshape(weight.shape))
