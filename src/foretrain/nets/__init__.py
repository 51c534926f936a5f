"""Layer records, and the nets that are built from them."""
