"""Grids over a design space: their costs, their accuracies, and what fits a budget."""
