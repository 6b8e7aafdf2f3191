"""Training a small network on a teacher's outputs, as for MobileNet (Howard et al. 2017)."""
