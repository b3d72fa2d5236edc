"""Who ranks the parts of a table: this process, or the workers of a Dask scheduler."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import Any, NamedTuple, TypeVar

import brjax
from brjax.errors import InputError
from brjax.io.cohort import Cohort
from brjax.results.fit import LatentFit
from brjax.results.patients import Scores
from brjax.results.subgroups import Groups
from brjax.runtime import Progress, silent
from brjax.workflows.ranking import rank_patients

K = TypeVar("K")
_WAIT_SECONDS = 60


class Workers(NamedTuple):
    submit: Callable[[Cohort, Groups, Progress], Any]
    """Gives a future of the `Scores`."""
    capacity: Callable[[], int]
    """How many parts keep them busy."""

    def rank(self, parts: Iterable[tuple[K, Cohort, Groups, Progress]]) -> Iterator[tuple[K, Scores]]:
        """In order. If the parts end in bad input, those before it are still finished first."""
        pending: deque[tuple[K, Any]] = deque()

        def finish(*, leaving: int) -> Iterator[tuple[K, Scores]]:
            while len(pending) > leaving:
                key, future = pending.popleft()
                yield key, future.result()

        try:
            for key, cohort, groups, progress in parts:
                pending.append((key, self.submit(cohort, groups, progress)))
                yield from finish(leaving=self.capacity())
        except InputError:
            yield from finish(leaving=0)
            raise
        yield from finish(leaving=0)


@contextmanager
def here(fit: LatentFit) -> Iterator[Workers]:
    """One part is ranked while the next is read and the last is written."""
    pool, stop = ThreadPoolExecutor(1), Event()

    def submit(cohort: Cohort, groups: Groups, progress: Progress) -> Any:
        def report(stage: str, done: int, total: int) -> None:
            if stop.is_set():
                raise CancelledError
            progress(stage, done, total)

        return pool.submit(rank_patients, fit, cohort, report, groups=groups)

    try:
        yield Workers(submit, lambda: 1)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _receive(version: str, pickled: bytes) -> LatentFit:
    if version != brjax.__version__:
        raise InputError(
            f"A worker has brjax {brjax.__version__}, and this machine {version}. Install the same."
        )
    return pickle.loads(pickled)


def _rank(fit: LatentFit, cohort: Cohort, groups: Groups) -> Scores:
    return rank_patients(fit, cohort, silent, groups=groups)


@contextmanager
def cluster(fit: LatentFit, address: str) -> Iterator[Workers]:
    """Workers need no access to the files. Dask gives a lost worker's parts to the others."""
    try:
        import cloudpickle
        import dask
        import distributed
    except ImportError:
        raise InputError('A scheduler needs Dask: pip install "brjax[cluster]".') from None

    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}))
        try:
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
            client.wait_for_workers(1, _WAIT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"The scheduler {address} cannot be reached, or has no workers: {error}"
            ) from None
        # As a task, the fit can be made again if every worker that holds it is lost.
        remote = client.submit(_receive, brjax.__version__, cloudpickle.dumps(fit), pure=False)

        def submit(cohort: Cohort, groups: Groups, progress: Progress) -> Any:
            return client.submit(_rank, remote, cohort, groups, pure=False)

        try:
            yield Workers(submit, lambda: 2 * max(1, len(client.nthreads())))
        except (
            CancelledError,
            distributed.KilledWorker,
            distributed.comm.CommClosedError,
            ImportError,
        ) as error:
            raise InputError(
                f"The cluster at {address} failed: {error!r}. A rerun goes on from the finished work."
            ) from None
