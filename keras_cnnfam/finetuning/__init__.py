"""From the user's photos to a finished run. The trainer knows nothing of it."""
