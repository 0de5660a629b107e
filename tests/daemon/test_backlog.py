import types

from streamd.daemon.backlog import Backlog, Stream, Waiting


def waits(arrivals, seconds_each):
    """When each frame that was served came, and how long it waited, with one worker and a `max_wait` of 1 s."""
    backlog, stream = Backlog(1 << 30, max_wait=1), Stream("a", types.SimpleNamespace(), None, 0)
    arrivals, now, served = sorted(arrivals, reverse=True), 0, {}
    while arrivals or stream.waiting:
        while arrivals and arrivals[-1] <= now:
            backlog.put(stream, Waiting(None, arrivals.pop(), 1, 1))
        backlog.shed_stale(stream, now)
        if stream.waiting:
            (frame,) = backlog.take(stream, 1)
            served[frame.arrival] = now - frame.arrival
        now += seconds_each
    assert (backlog.frames, backlog.weight) == (0, 0)
    return served


def test_lasting_overload_is_served_fresh_and_a_later_burst_whole():
    flood, burst = [k / 50 for k in range(500)], [15 + k / 1000 for k in range(9)]
    served = waits(flood + burst, seconds_each=0.1)
    assert 0.9 < max(served.values()) <= 1
    assert max(wait for arrival, wait in served.items() if 4 < arrival < 9.9) <= 0.2
    assert served.keys() >= {flood[-1], *burst}
