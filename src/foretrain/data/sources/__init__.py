"""From any source to a `Listing` of its images, labels, splits and groups. Nothing here decodes an image."""
