"""Reads and writes images in threads while the model runs."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from aqt.runtime.cores import usable_cores

# Pillow and OpenCV let go of the interpreter while they decode, resize and encode.
THREADS = min(usable_cores(), 4)


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int
) -> Generator[Result, None, None]:
    """Apply `function` to each item in threads, and yield the results in order.

    At most `ahead` calls are begun beyond the result that was last taken.
    Closing the generator waits for those calls. With one thread, they run in order.
    """
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
