"""What a user of timm would write to label photos.

python benchmarks/side_by_side/timm_predict.py NAME PHOTO_OR_FOLDER
"""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image

_BATCH = 32


@torch.inference_mode()
def main(name: str, path: Path) -> None:
    model = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    files = sorted(x for x in path.rglob("*") if x.suffix.lower() in (".jpg", ".jpeg")) or [path]
    for start in range(0, len(files), _BATCH):
        batch = files[start : start + _BATCH]
        images = torch.stack([transform(Image.open(file).convert("RGB")) for file in batch])
        for file, scores in zip(batch, model(images).softmax(1), strict=True):
            print(file, scores.topk(5).indices.tolist())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
