"""A text coloured by mask probability: red above the mean, and blue below."""

from collections.abc import Sequence

from rolemask_common.reporting.document import Piece


def legend(mean: float) -> str:
    return (
        f"Red tokens are masked more often than the mean of {mean:.0%}, and blue ones less. "
        "Text past the length limit has no colour."
    )


def heat_pieces(
    text: str, offsets: Sequence[Sequence[int]], probabilities: Sequence[float], mean: float
) -> list[Piece]:
    """The pieces spell the whole text. A character of several tokens gets the first's colour."""
    pieces, position = [], 0
    for (start, end), probability in zip(offsets, probabilities, strict=True):
        if end > position:
            start, heat = max(start, position), round((probability - mean) / mean, 3)
            pieces += [
                Piece(text[position:start]),
                Piece(text[start:end], heat, f"{probability:.3f}"),
            ]
            position = end
    return [piece for piece in (*pieces, Piece(text[position:])) if piece.text]
