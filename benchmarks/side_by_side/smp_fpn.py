"""What a practised user of segmentation_models_pytorch would write: an FPN on ResNet-18.

python benchmarks/side_by_side/smp_fpn.py SET HEIGHT WIDTH CLASSES SECONDS MASKS

SET has train/ and test/, each with images/ and masks/. It trains for so many seconds, and writes
the test photos' masks, at their own size, into MASKS. Values past the classes are ignored, and with
two classes the masks are cut at 127.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image
from torch.nn import functional

_BATCH, _RATE, _RISE, _VOID = 8, 2e-3, 0.3, 255


def photo(file: Path, size: tuple[int, int]) -> Any:
    pixels = np.array(Image.open(file).convert("RGB").resize(size, Image.Resampling.BILINEAR))
    return torch.tensor((pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float()


def mask(file: Path, size: tuple[int, int], classes: int) -> Any:
    values = np.array(Image.open(file).resize(size, Image.Resampling.NEAREST))
    return torch.tensor(values > 127 if classes == 2 else np.where(values < classes, values, _VOID))


def run(model: Any, images: Any) -> Any:
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
        return model(images.permute(0, 3, 1, 2)).float()


def train(model: Any, images: Any, masks: Any, seconds: float) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), _RATE)
    dice, started = smp.losses.DiceLoss("multiclass", ignore_index=_VOID), time.time()
    while True:
        for rows in torch.randperm(len(images)).split(_BATCH)[:-1]:
            done = (time.time() - started) / seconds
            if done >= 1:
                return
            optimizer.param_groups[0]["lr"] = _RATE * min(done / _RISE, (1 - done) / (1 - _RISE))
            x, y = images[rows], masks[rows].long()
            is_mirrored = torch.rand(len(rows)) < 0.5
            x[is_mirrored], y[is_mirrored] = x[is_mirrored].flip(2), y[is_mirrored].flip(2)
            logits = run(model, x)
            optimizer.zero_grad()
            (functional.cross_entropy(logits, y, ignore_index=_VOID) + dice(logits, y)).backward()
            optimizer.step()


def main(folder: Path, height: int, width: int, classes: int, seconds: int, out: Path) -> None:
    torch.manual_seed(0)
    widths = {"decoder_pyramid_channels": 96, "decoder_segmentation_channels": 64}
    model = smp.FPN("tu-resnet18.a1_in1k", encoder_weights=True, classes=classes, **widths)
    model, size = model.to(memory_format=torch.channels_last), (width, height)
    files = sorted((folder / "train/images").iterdir())
    masks = [mask(folder / "train/masks" / f"{x.stem}.png", size, classes) for x in files]
    train(model, torch.stack([photo(x, size) for x in files]), torch.stack(masks), seconds)
    out.mkdir(parents=True, exist_ok=True)
    for file in (folder / "test/images").iterdir():
        with torch.no_grad():
            logits = run(model.eval(), photo(file, size)[None])
        logits = functional.interpolate(logits, Image.open(file).size[::-1], mode="bilinear")
        labels = logits[0].argmax(0).byte().numpy()
        Image.fromarray(255 * labels if classes == 2 else labels).save(out / f"{file.stem}.png")


if __name__ == "__main__":
    height, width, classes, seconds = map(int, sys.argv[2:6])
    main(Path(sys.argv[1]), height, width, classes, seconds, Path(sys.argv[6]))
