"""An executor on a dask.distributed cluster."""

from __future__ import annotations

import logging
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from kora_dsl.diagnostics import KoraError

_CONNECT_SECONDS = 10


class ClusterExecutor(Executor):
    """Sends a function, with the table bound into it, once for all of its chunks."""

    def __init__(self, client: Any) -> None:
        self.threads: int = sum(client.nthreads().values())
        self._client = client
        # The futures of dask's own executor never end if the scheduler dies while it sends a result.
        self._waiters = ThreadPoolExecutor(self.threads or 1)
        self._function: Callable[..., Any] | None = None
        self._sent: Any = None

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        if function is not self._function:
            # Unlike scattered data, a task's result is made again when the worker that held it dies.
            self._function, self._sent = function, self._client.submit(pickle.loads, pickle.dumps(function))
        task = self._client.submit(_call, self._sent, arguments, named, pure=False)
        return self._waiters.submit(task.result)


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    return function(*arguments, **named)


@contextmanager
def connect(address: str) -> Iterator[ClusterExecutor]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise KoraError(
            "--cluster needs dask", hint='in the Kora checkout, run pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KoraError(f"cannot reach a dask scheduler at {address}: {error}") from None
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)  # they log a lost connection with a traceback
        executor = ClusterExecutor(stack.enter_context(client))
        if not executor.threads:
            raise KoraError(
                f"the cluster at {address} has no workers", hint=f"start one: dask worker {address}"
            )
        try:
            yield executor
        except KilledWorker:
            hint = "give the workers more memory, and the same version of Kora"
            raise KoraError(f"one piece of work killed several workers at {address}", hint=hint) from None
        except Exception as error:  # dask reports a lost connection in many ways, by what it was doing
            link = client.status == "running" and client.scheduler_comm
            if link and not link.closed() and not isinstance(error, CancelledError | CommClosedError):
                raise
            hint = "start it again, or leave out --cluster"
            raise KoraError(f"lost the dask scheduler at {address}", hint=hint) from None
