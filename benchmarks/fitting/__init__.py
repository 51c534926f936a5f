"""Rebuilds the files that ship in the package."""
