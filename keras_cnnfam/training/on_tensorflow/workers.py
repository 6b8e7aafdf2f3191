"""Joining the processes that `TF_CONFIG` names."""

import faulthandler
import json
import os
import socket
import time

import tensorflow as tf

from keras_cnnfam._support.errors import UsageError, WorkerLost

_EXAMPLE = (
    '{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}'
)
_POLL_SECONDS = 0.2
_LEAST_START_SECONDS = 60

Address = tuple[str, int]

_joined: list[tf.distribute.Strategy] = []


def are_configured() -> bool:
    """Return whether `TF_CONFIG` names other workers.

    Schedulers also set `TF_CONFIG` for a job of one machine.
    """
    return os.environ.get("TF_CONFIG", "").strip() not in ("", "{}") and bool(read_cluster()[1])


def read_cluster() -> tuple[Address, list[Address]]:
    """Return this process's address, and the others'."""
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        jobs, task = config["cluster"], config["task"]
        addresses = {
            (job, index): _parse_address(address)
            for job, listed in jobs.items()
            for index, address in enumerate(listed)
        }
        own = addresses.pop((task["type"], int(task["index"])))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = "is not set" if "TF_CONFIG" not in os.environ else f"is not valid ({error!r})"
        raise UsageError(
            f"TF_CONFIG {cause}. It lists every worker and says which this is, as in {_EXAMPLE}"
        ) from error
    if addresses and (other := set(jobs) - {"chief", "worker"}):
        raise UsageError(f"TF_CONFIG may list a chief and workers, but not {min(other)!r}.")
    if len({own, *addresses.values()}) <= len(addresses):
        raise UsageError("TF_CONFIG lists an address twice. Give each worker its own port.")
    return own, list(addresses.values())


def join(timeout: float) -> tf.distribute.Strategy:
    """Join the other workers. A process can join only once, so later runs get the same strategy."""
    if not _joined:
        _wait_for_all(*read_cluster(), timeout)
        # Should a worker die just now, TensorFlow would wait for ever, holding Python's lock.
        faulthandler.dump_traceback_later(max(timeout, _LEAST_START_SECONDS), file=2, exit=True)
        try:
            _joined.append(tf.distribute.MultiWorkerMirroredStrategy())
        except RuntimeError as error:
            raise UsageError(
                f"Workers must join before TensorFlow runs anything else: {error}"
            ) from error
        finally:
            faulthandler.cancel_dump_traceback_later()
    return _joined[0]


def _parse_address(text: str) -> Address:
    host, _, port = text.rpartition(":")
    if not host or not 0 < int(port) < 2**16:
        raise ValueError(f"{text} is not host:port")
    return host.strip("[]"), int(port)


def _wait_for_all(own: Address, others: list[Address], timeout: float) -> None:
    """Wait until every worker has arrived.

    TensorFlow's own wait has no limit. Nothing is sent: an open port means "here".
    """
    deadline, is_dual = time.monotonic() + timeout, socket.has_dualstack_ipv6()
    try:
        family = socket.AF_INET6 if is_dual else socket.AF_INET
        sign = socket.create_server(("", own[1]), family=family, dualstack_ipv6=is_dual)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {own[1]}: {os.strerror(error.errno or 0)}. "
            "Is this worker running already?"
        ) from error
    with sign:
        while others := [address for address in others if not _is_open(address)]:
            if time.monotonic() > deadline:
                missing = ", ".join(f"{host}:{port}" for host, port in others)
                raise WorkerLost(
                    f"No worker arrived at {missing} within {timeout:g} seconds. Start the same "
                    "command on each, or raise --worker_timeout."
                )
            time.sleep(_POLL_SECONDS)


def _is_open(address: Address) -> bool:
    try:
        socket.create_connection(address, timeout=2).close()
    except OSError:
        return False
    return True
