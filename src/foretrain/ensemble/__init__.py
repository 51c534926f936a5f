"""Choose an ensemble without labels. Nothing here imports torch."""
