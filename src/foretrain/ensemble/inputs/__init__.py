"""Predictions and labels, as users bring them."""
