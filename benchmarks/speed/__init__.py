"""Times every command and function beside its best peer."""
