"""The quantities that scenarios measure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    heading: str
    style: str  # a format specification
    compared: bool = False  # show its ratio to the best peer's, which is the lowest


Figures = dict[Metric, float]

PEAK_MEMORY = Metric("Peak memory (MB)", ".0f")
