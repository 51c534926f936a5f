"""How accurate the product is, on real data."""
