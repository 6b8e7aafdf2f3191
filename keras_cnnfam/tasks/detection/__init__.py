"""Object detection: boxes around objects, with their classes."""
