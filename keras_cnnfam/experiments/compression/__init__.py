"""Deep Compression (Han et al. 2016): prune, share, then code."""
