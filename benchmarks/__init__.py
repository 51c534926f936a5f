"""Commands that rebuild every shipped table and every figure in the docs."""
