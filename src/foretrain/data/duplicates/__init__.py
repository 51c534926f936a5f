"""Finds images that are copies of one another: exact, near or augmented."""
