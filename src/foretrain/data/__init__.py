"""One reader for each format, all ending in a Dataset."""
