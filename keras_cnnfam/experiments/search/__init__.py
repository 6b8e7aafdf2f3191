"""Searching a space of choices: for any objective, or for a network on the user's data."""
