"""Judging classifiers and ensembles without labels. Nothing here imports torch."""
