"""The combinatorial bound: what class sizes alone prove about mistakes."""
