"""From encoded files and arrays to square 8-bit RGB pixels of any size."""
