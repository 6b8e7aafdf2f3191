"""The papers' methods, each a task for the one trainer that ends in a table and a plot."""
