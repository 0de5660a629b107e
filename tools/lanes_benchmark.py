"""From simulated photographs to cultivars: how often the lanes are counted right, and then named right.

python -m tools.lanes_benchmark [--gels 100]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

import streamd
from streamd.cli.console import print_table
from streamd.simulator.gel import photograph
from streamd.simulator.gliadin import cultivars


def write_gel(path: Path, seed: int) -> list[str]:
    """Up to 24 wells, some empty, with a tilt of up to 8°. Half glow and half lie sideways. Gives the lanes' labels."""
    rng, taught = np.random.default_rng(seed), cultivars()
    wells = [taught[i] if rng.random() > 0.1 else None for i in rng.integers(len(taught), size=rng.integers(24))]
    wells.append(taught[seed % len(taught)])
    pixels = photograph(wells, seed, tilt=rng.uniform(-8, 8), glowing=seed % 2 == 1).pixels
    Image.fromarray(pixels.T if seed % 4 > 1 else pixels).save(path, quality=85)
    return [well.name for well in wells if well is not None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gels", type=int, default=100)
    model, tally = streamd.load("gliadin"), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(1000, 1000 + parser.parse_args().gels):
            labels = write_gel(Path(folder, "gel.jpg"), seed)
            (frame,) = streamd.read(folder)
            tally["gels"] += 1
            if len(frame.data) == len(labels):
                classes = model.process(frame, ["classes"])["classes"]
                tally.update({"counted right": 1, "their lanes": len(labels)})
                tally.update({"named right": np.sum(classes["label"] == labels), "known": classes["known"].sum()})
    print_table(list(tally), [list(tally.values())])


if __name__ == "__main__":
    main()
