"""What the nets that `search` finds reach when they are trained."""
