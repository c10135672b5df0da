"""What the Python programs share. Each is given an empty server on `REDIS_PORT`."""

import os
import threading
import time
from concurrent.futures import Future

PORT = int(os.environ["REDIS_PORT"])
URL = f"redis://127.0.0.1:{PORT}"

# Only a failing check waits this long, even on a busy machine.
PATIENCE_SECONDS = 60


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def start(function, *args):
    """Calls a function on a thread that cannot keep a failing program alive."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args))
        except Exception as error:  # noqa: BLE001
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class SlowDatabase:
    """One row. A load reads it at once, but returns only at the next `finish`."""

    def __init__(self, row):
        self.row = row
        self.loads = 0
        # The threads that are loading.
        self.loaders = set()
        self._change = threading.Condition()

    def load(self):
        with self._change:
            row, loader = self.row, threading.get_ident()
            self.loads += 1
            self.loaders.add(loader)
            self._change.wait_for(lambda: loader not in self.loaders)
        if isinstance(row, Exception):
            raise row
        return row

    def wait_for_a_load(self):
        wait_until(lambda: self.loaders)

    def finish(self):
        """Ends the loads that are under way, once there is one, and counts them."""
        self.wait_for_a_load()
        with self._change:
            count = len(self.loaders)
            self.loaders.clear()
            self._change.notify_all()
        return count
