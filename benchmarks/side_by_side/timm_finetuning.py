"""What a user of timm would write: a linear head on frozen ResNet-18, or all of it fine-tuned.

python benchmarks/side_by_side/timm_finetuning.py linear|full SET

Prints the test accuracy, and the time at which the model was on disk.
"""

import json
import pickle
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from torchvision import datasets, transforms

_NAME, _BATCH = "resnet18.a1_in1k", 16
_EPOCHS, _RATE = 6, 1e-3


def batches(folder: Path, transform: Any, classes: list[str], shuffles: bool = False) -> Any:
    images = datasets.ImageFolder(folder, transform)
    images.target_transform = lambda label: classes.index(images.classes[label])
    return torch.utils.data.DataLoader(images, _BATCH, shuffle=shuffles, drop_last=shuffles)


@torch.no_grad()
def outputs(model: Any, folder: Path, classes: list[str]) -> tuple[Any, Any]:
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    each = [(model.eval()(x), y) for x, y in batches(folder, transform, classes)]
    return torch.cat([x for x, _ in each]).numpy(), torch.cat([y for _, y in each]).numpy()


def linear(train: Path, classes: list[str]) -> tuple[Any, Callable[[Any], Any]]:
    from sklearn.linear_model import LogisticRegression

    model = timm.create_model(_NAME, pretrained=True, num_classes=0)
    model = model.to(memory_format=torch.channels_last)
    return model, LogisticRegression(max_iter=1000).fit(*outputs(model, train, classes)).predict


def full(train: Path, classes: list[str]) -> tuple[Any, Callable[[Any], Any]]:
    model = timm.create_model(_NAME, pretrained=True, num_classes=len(classes))
    model = model.to(memory_format=torch.channels_last)
    steps = [
        transforms.RandomResizedCrop(224, (0.5, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
    loader = batches(train, transforms.Compose(steps), classes, shuffles=True)
    optimizer = torch.optim.AdamW(model.parameters(), _RATE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, _EPOCHS * len(loader))
    for _ in range(_EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
    return model, lambda logits: logits.argmax(1)


def main(method: str, folder: Path) -> None:
    torch.manual_seed(0)
    classes = sorted(each.name for each in (folder / "train").iterdir())
    model, decide = {"linear": linear, "full": full}[method](folder / "train", classes)
    with tempfile.TemporaryFile() as file:
        pickle.dump(model.state_dict(), file)
    saved = time.time()
    found, labels = outputs(model, folder / "test", classes)
    print(json.dumps({"top1": float((decide(found) == labels).mean()), "saved": saved}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
