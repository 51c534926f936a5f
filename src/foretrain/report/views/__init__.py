"""One module for each package of results, turning them into pages."""
