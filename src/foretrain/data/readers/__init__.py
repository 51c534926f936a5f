"""One module for each format. Each lists a source's images, labels and splits, and decodes nothing."""
