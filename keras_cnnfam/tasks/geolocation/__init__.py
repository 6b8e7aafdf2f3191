"""Placing a photo on the Earth, as PlaNet does (Weyand et al. 2016)."""
