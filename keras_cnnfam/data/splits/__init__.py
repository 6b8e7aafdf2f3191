"""Which images may train a model, choose it and score it. Everything that scores asks here."""
