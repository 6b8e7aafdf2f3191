"""What a practised user of timm would write: ConvNeXt-Tiny frozen, then its last two stages.

python benchmarks/side_by_side/timm_finetuning.py SET

Prints the test accuracy of both models, and the times at which the second was on disk and then
tested. Nothing touches the test set before the first of those.
"""

import copy
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import timm
import torch
from sklearn.linear_model import LogisticRegression
from torchvision import datasets, transforms

_NAME, _SIDE, _BATCH = "convnext_tiny.fb_in22k", 160, 16
_EPOCHS, _RATE, _FROZEN_STAGES = 5, 1e-4, 2
_BICUBIC = transforms.InterpolationMode.BICUBIC
_SQUASH = [transforms.Resize((_SIDE, _SIDE), _BICUBIC)]
_CROP = [
    transforms.RandomResizedCrop(_SIDE, (0.5, 1), interpolation=_BICUBIC),
    transforms.RandomHorizontalFlip(),
]


def batches(folder: Path, steps: list[Any], classes: list[str]) -> Any:
    statistics = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    transform = transforms.Compose(
        [*steps, transforms.ToTensor(), transforms.Normalize(*statistics)]
    )
    images = datasets.ImageFolder(folder, transform)
    images.target_transform = lambda label: classes.index(images.classes[label])
    trains = steps is _CROP
    return torch.utils.data.DataLoader(images, _BATCH, shuffle=trains, drop_last=trains)


def run(model: Any, images: Any) -> Any:
    is_fast = torch.cpu._is_avx512_bf16_supported()
    with torch.autocast("cpu", torch.bfloat16, enabled=is_fast):
        return model(images.to(memory_format=torch.channels_last)).float()


@torch.no_grad()
def outputs(model: Any, folder: Path, classes: list[str]) -> tuple[Any, Any]:
    each = [(run(model.eval(), x), y) for x, y in batches(folder, _SQUASH, classes)]
    return torch.cat([x for x, _ in each]).numpy(), torch.cat([y for _, y in each]).numpy()


def with_linear_head(train: Path, classes: list[str]) -> Any:
    model = timm.create_model(_NAME, pretrained=True, num_classes=0)
    model = model.to(memory_format=torch.channels_last)
    fitted = LogisticRegression(max_iter=1000).fit(*outputs(model, train, classes))
    model.reset_classifier(len(classes))
    rows = len(fitted.coef_)  # one for two classes
    with torch.no_grad():
        model.head.fc.weight.zero_()[-rows:] = torch.tensor(fitted.coef_)
        model.head.fc.bias.zero_()[-rows:] = torch.tensor(fitted.intercept_)
    return model


def unfreeze(model: Any, train: Path, classes: list[str]) -> None:
    for part in (model.stem, *model.stages[:_FROZEN_STAGES]):
        part.requires_grad_(False)
    loader = batches(train, _CROP, classes)
    optimizer = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], _RATE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, _EPOCHS * len(loader))
    for _ in range(_EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(run(model.train(), images), labels).backward()
            optimizer.step()
            schedule.step()


def main(folder: Path) -> None:
    torch.manual_seed(0)
    classes = sorted(each.name for each in (folder / "train").iterdir())
    model = with_linear_head(folder / "train", classes)
    frozen = copy.deepcopy(model)
    unfreeze(model, folder / "train", classes)
    with tempfile.TemporaryFile() as file:
        torch.save(model.state_dict(), file)
    result = {"saved": time.time()}
    for name, each in {"top1": model, "head_top1": frozen}.items():
        logits, labels = outputs(each, folder / "test", classes)
        result[name] = float((logits.argmax(1) == labels).mean())
        result.setdefault("tested", time.time())
    print(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
