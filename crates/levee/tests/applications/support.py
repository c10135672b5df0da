"""What the Python programs share. Each is given an empty server on `REDIS_PORT`."""

import os
import time

PORT = int(os.environ["REDIS_PORT"])
URL = f"redis://127.0.0.1:{PORT}"

# Only a failing check waits this long, even on a busy machine.
PATIENCE_SECONDS = 60


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
