"""Work on many pictures at once. OpenCV and ONNX Runtime let go of Python's lock, so threads will do."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

MOST_THREADS = 4  # beyond that they only wait for the lock


def in_order[T, R](work: Callable[[T], R], jobs: Iterable[T]) -> Iterator[Future[R]]:
    """A future for each job. Only a few are ahead of the reader, so memory does not grow with their number."""
    threads = min(MOST_THREADS, len(os.sched_getaffinity(0)))
    ahead: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            ahead.append(pool.submit(work, job))
            if len(ahead) > 2 * threads:
                yield ahead.popleft()
        yield from ahead
