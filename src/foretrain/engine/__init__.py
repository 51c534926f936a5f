"""The one training loop, with its recipes, augmentation and devices."""
