"""Telling from pixels alone which images are copies, or frames of one burst. It needs no model."""
