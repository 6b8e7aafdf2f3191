"""torchvision's detectors, set up for a small data set on a CPU as a careful user would.

Both have ImageNet's ResNet-18 with frozen BN and a 96-channel pyramid from stride 8. They train by
AdamW at 5e-4 in one cycle, on mirrored batches of 4.
"""

import contextlib
import io
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import timm
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.models import detection, resnet18
from torchvision.models.detection import anchor_utils, backbone_utils, faster_rcnn
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

Example = dict[str, np.ndarray]

_SHORT_SIDE, _WIDTH, _HEAD, _BATCH, _RATE, _WARM_UP = 360, 96, 256, 4, 5e-4, 0.1


def build(kind: str, classes: int, sides: Sequence[int]) -> Any:
    torch.manual_seed(0)
    body = resnet18(norm_layer=FrozenBatchNorm2d)
    body.load_state_dict(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict())
    for frozen in (body.conv1, body.layer1):
        frozen.requires_grad_(False)
    stages = {"layer2": "0", "layer3": "1", "layer4": "2"}
    backbone = backbone_utils.BackboneWithFPN(body, stages, [128, 256, 512], _WIDTH)
    if kind == "ssd":
        backbone.out_channels = [_WIDTH] * 4
        anchors = anchor_utils.DefaultBoxGenerator([[2]] * 4, scales=[0.07, 0.15, 0.3, 0.5, 0.8])
        size = [round(side * _SHORT_SIDE / min(sides)) for side in sides[::-1]]
        return detection.ssd.SSD(backbone, anchors, size, classes + 1)
    return detection.FasterRCNN(
        backbone,
        min_size=_SHORT_SIDE,
        rpn_anchor_generator=anchor_utils.AnchorGenerator(
            ((24, 32), (48, 64), (96, 128), (192, 256)), ((0.5, 1, 2),) * 4
        ),
        rpn_post_nms_top_n_train=500,
        rpn_post_nms_top_n_test=300,
        box_roi_pool=MultiScaleRoIAlign(list(stages.values()), 7, 2),
        box_head=faster_rcnn.TwoMLPHead(_WIDTH * 49, _HEAD),
        box_predictor=faster_rcnn.FastRCNNPredictor(_HEAD, classes + 1),
        box_batch_size_per_image=192,
        box_score_thresh=0.01,
    )


def train(model: Any, examples: Sequence[Example], seconds: float, in_bfloat16: bool) -> Any:
    """Return the images a second and the epochs. The cycle follows the clock."""
    model.to(memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    random, queue, seen, started = np.random.default_rng(0), list[int](), 0, time.perf_counter()
    while (done := (time.perf_counter() - started) / seconds) < 1:
        falling = (1 + math.cos(math.pi * max(0, done - _WARM_UP) / (1 - _WARM_UP))) / 2
        optimizer.param_groups[0]["lr"] = _RATE * min(done / _WARM_UP, falling)
        queue = queue if len(queue) >= _BATCH else random.permutation(len(examples)).tolist()
        batch = [_tensors(examples[queue.pop()], random.random() < 0.5) for _ in range(_BATCH)]
        with torch.autocast("cpu", torch.bfloat16, in_bfloat16):
            loss: Any = sum(model(*map(list, zip(*batch, strict=True))).values())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0)
        optimizer.step()
        seen += _BATCH
    model.eval()
    return seen / seconds, seen / len(examples)


def detect(model: Any, image: np.ndarray) -> dict[str, Any]:
    with torch.inference_mode():
        return model([torch.from_numpy(image).permute(2, 0, 1) / 255])[0]


def score(model: Any, examples: Sequence[Example]) -> dict[str, float]:
    truth, found = list[Any](), list[Any]()
    for image, example in enumerate(examples):
        for rows, each in ((truth, _tensors(example)[1]), (found, detect(model, example["image"]))):
            for at, (left, top, right, bottom) in enumerate(each["boxes"].tolist()):
                box, label = [left, top, right - left, bottom - top], int(each["labels"][at])
                row = {"id": len(rows) + 1, "image_id": image, "category_id": label, "bbox": box}
                sureness = {"score": float(each["scores"][at])} if "scores" in each else {}
                rows.append(row | sureness | {"area": box[2] * box[3], "iscrowd": 0})
    with contextlib.redirect_stdout(io.StringIO()):
        coco, labels = COCO(), {row["category_id"] for row in truth}
        coco.dataset = {"info": {}, "annotations": truth, "categories": [{"id": x} for x in labels]}
        coco.dataset["images"] = [{"id": x} for x in range(len(examples))]
        coco.createIndex()
        result = COCOeval(coco, coco.loadRes(found), "bbox")
        for step in (result.evaluate, result.accumulate, result.summarize):
            step()
    return {"ap": result.stats[0], "ap50": result.stats[1]}


def _tensors(example: Example, is_mirrored: bool = False) -> tuple[Any, dict[str, Any]]:
    image, is_real = example["image"], (example["labels"] >= 0) & (example["crowd"] == 0)
    boxes = example["boxes"][is_real]
    if is_mirrored:
        image, boxes = image[:, ::-1], boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
    targets = {
        "boxes": torch.tensor(boxes * np.tile(image.shape[1::-1], 2), dtype=torch.float32),
        "labels": torch.tensor(example["labels"][is_real] + 1, dtype=torch.int64),
    }
    return torch.from_numpy(image.copy()).permute(2, 0, 1) / 255, targets
