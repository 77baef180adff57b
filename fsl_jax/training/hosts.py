"""Several hosts stop together: a host that left alone would leave the others waiting for it."""

import itertools
import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

# JAX has no public name for its key-value store. Its collectives give up after half a minute.
from jax._src.distributed import global_state

from fsl_jax.errors import InputError
from fsl_jax.system.signals import Interrupted, handled_by, signal_of

WAIT_MILLISECONDS = 24 * 3600 * 1000  # a host that dies is noticed by its missing heartbeat

_meetings = itertools.count()


def is_first() -> bool:
    return jax.process_index() == 0


@contextmanager
def together() -> Iterator[None]:
    """Every host enters this. If it fails or is interrupted on one, it raises on all."""
    try:
        yield
    except BaseException as error:
        number = signal_of(error) if isinstance(error, KeyboardInterrupt) else 0
        known = isinstance(error, InputError)
        share({"message": str(error), "signal": number, "input": known})
        raise
    for host, failure in enumerate(share(None)):
        if failure:
            message = f"process {host} stopped: {failure['message']}"
            if failure["signal"]:
                raise Interrupted(message, failure["signal"])
            raise (InputError if failure["input"] else RuntimeError)(message)


def share(value: Any) -> list[Any]:
    """Wait for every host, and give the JSON `value` of each."""
    if jax.process_count() == 1:
        return [value]
    store: Any = global_state.client
    meeting, me = next(_meetings), jax.process_index()
    caught: list[int] = []
    with handled_by(caught.append):
        store.key_value_set(f"fsl_jax/{meeting}/{me}", json.dumps(value))
        keys = [f"fsl_jax/{meeting}/{host}" for host in range(jax.process_count())]
        values = [json.loads(store.blocking_key_value_get(key, WAIT_MILLISECONDS)) for key in keys]
        store.key_value_delete(f"fsl_jax/{meeting - 1}/{me}")  # everyone is past that one
    for number in caught:
        signal.raise_signal(number)
    return values
