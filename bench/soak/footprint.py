"""Whether one process's memory and descriptors stay flat."""

import os
from pathlib import Path
from statistics import median

from bench.errors import TrialFailed
from bench.figures import Figures, Metric
from bench.process import Process

MEMORY = Metric("Memory early (MB)", ".0f"), Metric("Memory late", ".0f")
DESCRIPTORS = Metric("Descriptors early", ".0f"), Metric("Descriptors late", ".0f")
OTHER_DESCRIPTORS = Metric("Others early", ".0f"), Metric("Others late", ".0f")
MEMORY_GROWTH = 1.2
DESCRIPTOR_GROWTH = 3  # connections, and files that a scan is looking into


class Footprint:
    def __init__(self, log_directory: Path) -> None:
        self._directory = str(log_directory)
        self._samples: list[tuple[float, int, int]] = []

    def sample(self, process: Process) -> None:
        targets = process.open_files()
        # One for each generation is right. A second one, or one on a deleted file, is among the others.
        generations = {
            target
            for target in targets
            if os.path.dirname(target) == self._directory and not target.endswith(" (deleted)")
        }
        self._samples.append((process.resident_megabytes(), len(targets), len(targets) - len(generations)))

    def figures(self, *, bounded_generations: bool = False) -> Figures:
        """The medians of the first and the last third of the samples. Fails unless they are flat."""
        third = max(1, len(self._samples) // 3)
        figures: Figures = {}
        for (early, late), values in zip((MEMORY, DESCRIPTORS, OTHER_DESCRIPTORS), zip(*self._samples)):
            figures |= {early: median(values[:third]), late: median(values[-third:])}
        before, after = (figures[metric] for metric in MEMORY)
        if after > before * MEMORY_GROWTH:
            raise TrialFailed(f"memory grew from {before:.0f} to {after:.0f} MB")
        early, late = DESCRIPTORS if bounded_generations else OTHER_DESCRIPTORS
        if (after := figures[late]) > (before := figures[early]) + DESCRIPTOR_GROWTH:
            raise TrialFailed(f"descriptors grew from {before:.0f} to {after:.0f}")
        return figures
