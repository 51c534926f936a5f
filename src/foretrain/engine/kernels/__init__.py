"""Faster forms of common layers. Each gives the results of the layers that it stands for."""
