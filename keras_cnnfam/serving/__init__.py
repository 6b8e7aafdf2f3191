"""Using a trained model: predicting, explaining, evaluating and exporting."""
