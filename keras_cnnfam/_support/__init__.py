"""Errors, files, tables and the processor. Nothing here knows about networks."""
