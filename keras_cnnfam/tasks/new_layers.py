"""The plan for training many new layers on a pretrained backbone that stays frozen."""

import math

from keras_cnnfam.tasks.plan import CUT_SHORT, Plan

_MUON = {
    "optimizer.name": "muon",
    "optimizer.lr": 0.02,
    "optimizer.weight_decay": 0,
    "optimizer.clip_norm": None,
}
_REUSE = 4
_HELPFUL_PASSES, _HELPFUL_IMAGES, _MOST_PASSES = 40, 10_000, 80
_PIXELS_ON_A_CPU = 300_000_000  # through the backbone, in a whole run


def plan_new_layers(plan: Plan, images: int) -> None:
    """Choose the optimiser and the length, for epochs of so many images."""
    plan.choose("transfer.stages", 0, "The backbone's features serve as they are.")
    if plan.recipe.transfer.stages != 0:
        rates = {"transfer.body_lr": 0.002, "transfer.top_lr": 0.003}
        plan.choose_all(rates, "The backbone needs a gentler rate than the new layers.")
    else:
        if not plan.is_given("optimizer.name", "optimizer.weight_decay"):
            plan.choose_all(_MUON, "Muon trains new convolutions in half of AdamW's steps.")
        if plan.is_on_a_cpu and not plan.recipe.data.longest_side:
            plan.choose("transfer.reuse", _REUSE, "The frozen backbone is most of the work.")

    data, reuse = plan.recipe.data, plan.recipe.transfer.reuse
    pixels = images * data.image_size * (data.image_width or data.image_size)
    helpful = max(_HELPFUL_PASSES, _HELPFUL_IMAGES // images)
    helpful = math.ceil(min(helpful, _MOST_PASSES) / reuse)
    affordable = max(2, round(_PIXELS_ON_A_CPU / pixels)) if plan.is_on_a_cpu else helpful
    if affordable < helpful:
        plan.choose("epochs", affordable, f"{CUT_SHORT} About {helpful} epochs would help.")
    else:
        plan.choose("epochs", helpful, "More seldom help.")
    if not plan.is_given("epochs", "steps", "schedule.name"):
        first = min(affordable, helpful) // 4
        plan.choose("schedule.first_cycle", first, "A usable model is saved early.")
