"""Reading a run's images without holding up its steps."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data import DataLoader


class ReadingAhead(DataLoader[Any]):
    """Threads read the examples of the next batch while this one is used. Reading them must draw no random numbers."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        assert self.batch_sampler is not None
        threads = torch.get_num_threads()
        torch.empty((), dtype=torch.int64).random_()  # as a DataLoader does, so that both shuffle alike
        # With teams of their own, the readers would take the cores from each other.
        pool = ThreadPoolExecutor(threads, "ovtorch-reader", torch.set_num_threads, (1,))
        try:
            waiting: list[Future[Any]] = []
            for indices in self.batch_sampler:
                ready, waiting = waiting, [pool.submit(self.dataset.__getitem__, index) for index in indices]
                if ready:
                    yield self.collate_fn([example.result() for example in ready])
            if waiting:
                yield self.collate_fn([example.result() for example in waiting])
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)  # it is also the default for new threads
