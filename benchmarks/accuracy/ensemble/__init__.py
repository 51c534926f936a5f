"""How well `ensemble` chooses and estimates."""
