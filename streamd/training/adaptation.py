"""Adapts a trained extractor to an instrument's real spectra.

The encoder stays as it is, so the features keep their meaning and all that was trained on them stays valid. The decoder
gains a correction, learned from what it misses in those spectra.
"""

from streamd.part import Part
from streamd.progress import Progress
from streamd.training.examples import Examples


def adapt(extractor: Part, examples: Examples, progress: Progress) -> Part:
    raise NotImplementedError
