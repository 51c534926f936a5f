"""The database of finished runs, and running batches of them."""
