"""CSV files, and what their cells say of each image."""
