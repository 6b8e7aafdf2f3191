"""One pass over class folders: a random area at 224x224, antialiased, and a flip."""

import os
from pathlib import Path

from keras_cnnfam._support import onednn
from side_by_side.racing import Step

PHOTOS = 3200  # enough that the start of a pass counts for little
_SIDE, _BATCH_SIZE = 224, 32


def ours(photos: Path) -> Step:
    """With oneDNN as our commands set it, since it brings a faster allocator."""
    onednn.choose(_BATCH_SIZE)
    import keras_cnnfam as cf

    source = cf.data.load(photos)
    split = (source.undivided or source.train).for_resizing_to(_SIDE)
    ops = [cf.data.ops.area_crop(_SIDE, 0.08, "bilinear"), cf.data.ops.flip()]
    batches = cf.data.training_batches(split, ops, _BATCH_SIZE)
    return lambda: sum(len(images) for images, _ in batches)


def pytorch(photos: Path) -> Step:
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    ops = [transforms.RandomResizedCrop(_SIDE), transforms.RandomHorizontalFlip()]
    batches = DataLoader(
        datasets.ImageFolder(photos, transforms.Compose([*ops, transforms.ToTensor()])),
        _BATCH_SIZE,
        shuffle=True,
        drop_last=True,
        num_workers=os.cpu_count() or 1,
        persistent_workers=True,
    )
    return lambda: sum(len(images) for images, _ in batches)
