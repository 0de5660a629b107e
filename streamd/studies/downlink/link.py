"""The on-board store, the link that drains it, and the rate control that keeps the one within the other."""

import enum

import numpy as np

from streamd.studies.downlink.mission import Mission


class Fate(enum.IntEnum):
    DELIVERED = 0
    LOST = 1
    """On the link: it never came, or came damaged."""
    DROPPED = 2
    """On board: the store or the budget had no room for it."""
    WAITING = 3
    """In the store still, when the run ended."""


class Store:
    """First in, first out, so a packet's fate is known as it goes in, and nothing need be kept.

    Time is counted by the link's capacity: `_empty_at` is what that will have reached when the store runs empty.
    """

    def __init__(self, mission: Mission, frames: int) -> None:
        self._mission, self._empty_at = mission, 0.0
        self._times, self._end = np.arange(frames) * mission.cadence, mission.end(frames)
        self._capacities, self._total = mission.capacity(self._times), float(mission.capacity(self._end))
        self._emptied = np.zeros(frames)

    def fill(self, frame: int) -> float:
        """The bytes that it holds as this frame comes."""
        return max(self._empty_at - float(self._capacities[frame]), 0)

    def allowance(self, frame: int) -> float:
        """The most bytes that this frame and each later one can have, if the store is never to overflow, and is to
        be empty at the end."""
        ahead, fill = self._capacities[frame:] - self._capacities[frame], self.fill(frame)
        steady = (self._mission.store - fill + ahead) / np.arange(1, len(ahead) + 1)
        return min(float(steady.min()), (self._total - float(self._capacities[frame]) - fill) / len(ahead))

    def put(self, frame: int, size: int) -> Fate:
        """DELIVERED stands for sent: the link may yet lose it."""
        fits = self.fill(frame) + size <= self._mission.store
        if fits:
            self._empty_at = float(self._capacities[frame]) + self.fill(frame) + size
        self._emptied[frame:] = self._empty_at
        return Fate.DROPPED if not fits else Fate.DELIVERED if self._empty_at <= self._total else Fate.WAITING

    def history(self, points: int = 256) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spaced times, and the bytes that it held at each."""
        times = np.linspace(0, self._end, points + 1)
        frames = np.searchsorted(self._times, times, side="right") - 1
        return times, np.maximum(self._emptied[frames] - self._mission.capacity(times), 0)


def transmit(mission: Mission, packet: bytes, frame: int, row: int) -> bytes | None:
    """What the ground gets of a packet. Its place seeds the draw, so every scheme loses the same packets."""
    rng = np.random.default_rng([mission.seed, frame, row])
    if rng.random() < mission.loss:
        return None
    bits = 8 * len(packet)
    flips = rng.choice(bits, rng.binomial(bits, mission.bit_errors), replace=False)
    received = np.frombuffer(packet, np.uint8).copy()
    np.bitwise_xor.at(received, flips >> 3, (128 >> (flips & 7)).astype(np.uint8))
    return received.tobytes()
