"""A time limit for a contract check, which also stops a hook that never returns."""

import ctypes
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread


def run_with_timeout(check: Callable[[], None], timeout: float | None) -> None:
    """Call `check`, and raise AssertionError if it takes over `timeout` seconds. None calls it in this thread.

    A signal would work only in the main thread and not on Windows, and a subprocess would need picklable hooks.
    """
    if timeout is None:
        check()
        return
    future = Future[None]()

    def run_check() -> None:
        try:
            check()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    thread = Thread(target=run_check, daemon=True)
    thread.start()
    try:
        if not wait([future], timeout).done:
            raise AssertionError(f"the check did not finish within timeout={timeout:g} seconds; the hook may not halt")
    finally:
        if not future.done():
            # This is raised at the thread's next bytecode instruction. Unlike other exceptions, it ends every job.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
            )
    future.result()
