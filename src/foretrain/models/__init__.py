"""Train, save, load, export and apply a model."""
