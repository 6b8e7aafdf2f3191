"""The parts of `compare.py`. A contender imports its library itself, in its own process."""
