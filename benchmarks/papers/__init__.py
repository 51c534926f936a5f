"""The papers' experiments, redone."""
