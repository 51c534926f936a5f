"""From cheap signals to a calibrated accuracy, and the advice drawn from them."""
