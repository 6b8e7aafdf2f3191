"""Fine-tuning that solves the head on kept features, then unfreezes while that helps."""
