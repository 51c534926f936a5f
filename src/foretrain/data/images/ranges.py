"""The range of values in which a trained model reads new images that are not 8-bit."""

from foretrain.core.result import Finding
from foretrain.data.images.preprocessing import USUAL_RANGES, Extremes, Range, choose_range, fits

_UNIT, _SIGNED_UNIT, _BYTE = (0.0, 1.0), (-1.0, 1.0), (0.0, 255.0)


def range_for_new(seen: list[Extremes], trained: Range | None) -> tuple[Range, list[Finding]]:
    """The `trained` range, unless the values are on another scale. None means 8-bit training images."""
    if not seen:
        return trained or _UNIT, []
    low, high = min(each.low for each in seen), max(each.high for each in seen)
    chosen, is_plain = _choose(seen, low, high, trained)
    filled = (high - low) / (chosen[1] - chosen[0])
    if is_plain and filled >= 1 / 8 and trained in (None, chosen):
        return chosen, []
    training = f"values from {trained[0]:g} to {trained[1]:g}" if trained else "8-bit images"
    finding = Finding(
        f"These images have values from {low:.5g} to {high:.5g}, and the model was trained on {training}. "
        f"They were read with {chosen[0]:g} as black and {chosen[1]:g} as white.",
        "If that is wrong, scale them as the training images were scaled.",
        warning=not is_plain or filled < 1 / 100,
    )
    return chosen, [finding]


def _choose(seen: list[Extremes], low: float, high: float, trained: Range | None) -> tuple[Range, bool]:
    """The likeliest range, and whether the values leave little doubt of it."""
    are_counts = all(each.dtype.kind in "iu" for each in seen)
    common = (_BYTE,) if are_counts else (_UNIT, _SIGNED_UNIT, _BYTE)
    # Resampling overshoots a little.
    own = next((each for each in common if fits(low, high, each, slack=0.1)), None) or choose_range(seen)
    own_is_plain = own in (*common, USUAL_RANGES[-1]) and (own != _BYTE or are_counts or high > 10)
    if trained is None:
        return own, own_is_plain
    if not fits(low, high, trained, slack=0.1):
        if fits(low, high, trained, slack=0.5) or own not in USUAL_RANGES:
            return trained, False
        return own, own_is_plain and trained in USUAL_RANGES
    if own in (_UNIT, _SIGNED_UNIT) and trained[1] > 100:  # they would all be black
        return own, trained in USUAL_RANGES
    if own == _UNIT and not fits(*trained, _UNIT, slack=0.1):
        stops_at_zero = trained[0] < -0.1 and low < 0.02 and high > 0.9
        return _UNIT if stops_at_zero else trained, False
    if own == _BYTE and high > 128 and trained[1] > 16_000 and seen[0].dtype.name != "uint16":
        return _BYTE, False
    return trained, low >= trained[0] - (high - low) / 10
