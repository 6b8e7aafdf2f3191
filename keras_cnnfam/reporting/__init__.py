"""How well a model does on labelled images: the figures, and the files that show them."""
