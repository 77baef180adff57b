"""One thread that answers for all requests, and takes those that are waiting as one batch."""

import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from fsl_jax.data.images.opening import ImageFile

MOST_A_BATCH = 16

Rows = Callable[[Sequence[ImageFile]], Iterator[dict[str, Any]]]  # one for each image, in order


class _Waiting(NamedTuple):
    image: ImageFile
    row: Future[dict[str, Any]]


class Batcher:
    """It never waits for a batch to fill, so a lone request is answered at once."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._queue = rows, queue.SimpleQueue[_Waiting]()
        context = contextvars.copy_context()  # so that messages name the command's flags
        threading.Thread(target=context.run, args=[self._work], daemon=True).start()

    def row_for(self, image: ImageFile) -> dict[str, Any]:
        """It raises what this image caused, and never what another did."""
        self._queue.put(waiting := _Waiting(image, Future()))
        return waiting.row.result()

    def _work(self) -> None:
        while True:
            batch = deque([self._queue.get()])
            while len(batch) < MOST_A_BATCH and not self._queue.empty():
                batch.append(self._queue.get())
            self._answer(batch)

    def _answer(self, batch: deque[_Waiting]) -> None:
        """After a failure, the first unanswered image goes alone, to see if it is to blame."""
        while batch:
            was_alone = len(batch) == 1
            try:
                for row in self._rows([each.image for each in batch]):
                    batch.popleft().row.set_result(row)
            except Exception as error:  # it belongs to a request, and the server goes on
                if batch and was_alone:
                    batch.popleft().row.set_exception(error)
                elif batch:
                    self._answer(deque([batch.popleft()]))
