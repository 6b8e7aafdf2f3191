"""The layouts that data comes in. Only `data.opening` and `layouts` choose among them."""
