"""The parts of a detector. A box is xmin, ymin, xmax, ymax, in pixels of the model's input."""
