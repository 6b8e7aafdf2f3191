"""Reading boxes as the common labelling tools write them."""
