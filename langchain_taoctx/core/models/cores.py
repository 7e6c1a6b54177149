"""Running a small computation on one core.

PyTorch splits each operation over all cores and waits for the slowest. For a question or a chat
message that gains little, and on a busy machine it takes several times longer. Its thread count is
kept for each thread, so ours are set to one and the application's own stay as they are.
"""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_starting = threading.Lock()


def on_one_core(work: Callable[[], T]) -> T:
    """The result of `work`, without gradients. Callers run side by side, up to one a core."""
    import torch

    run: Callable[[], T] = torch.inference_mode()(work)
    try:
        outcome = _workers(os.getpid(), torch.get_num_threads()).submit(run)
    except RuntimeError:  # no thread can start once Python is shutting down
        return run()
    return outcome.result()


@functools.cache
def _workers(process: int, cores: int) -> ThreadPoolExecutor:
    """By `process`, since threads do not survive a fork."""
    return ThreadPoolExecutor(cores, "taoctx-model", _keep_to_one_core)


def _keep_to_one_core() -> None:
    import torch

    with _starting:
        usual = torch.get_num_threads()
        torch.set_num_threads(1)
        # That also set the default for new threads, which another thread can put back.
        restoring = threading.Thread(target=torch.set_num_threads, args=[usual])
        restoring.start()
        restoring.join()
