"""The layouts that data comes in. Only `data.opening` chooses among them."""
