"""Lets reading and writing go on while the model runs. Each stays one item ahead or behind, so memory is constant."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TypeVar

Item = TypeVar('Item')


def read_ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, none of which may be None. Another thread makes the next while the caller works on one."""
    with closing(items), ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


@contextmanager
def in_background(work: Callable[[Item], None]) -> Iterator[Callable[[Item], None]]:
    """Gives a function that hands an item to `work` in another thread, once the item before it is done.

    An error in `work` is raised by the next call, or at the end of the block.
    """
    running: list[Future] = []

    def finish() -> None:
        if running:
            running.pop().result()

    def hand_over(item: Item) -> None:
        finish()
        running.append(thread.submit(work, item))

    with ThreadPoolExecutor(1) as thread:
        yield hand_over
        finish()
