"""What may be a seed."""

from numbers import Integral

from foretrain.core.errors import InputError

MAX_SEED = 2**32 - 1


def checked_seed(seed: object) -> int:
    """As a plain int, since PyTorch takes none of NumPy's."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) <= MAX_SEED:
        raise InputError(f"The seed is {seed!r}. Give a whole number from 0 to {MAX_SEED:,}.")
    return int(seed)
