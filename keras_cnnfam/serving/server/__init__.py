"""`cnnfam serve`: a model over HTTP, by TF Serving's REST protocol or by a plain upload."""
