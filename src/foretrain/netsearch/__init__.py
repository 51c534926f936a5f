"""Predicting the accuracy of architectures, and searching among them."""
