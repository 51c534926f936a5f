"""The difficulty paper's scores and reference nets."""
