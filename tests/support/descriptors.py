"""Running out of file descriptors, in the test's own process."""

import resource
from contextlib import contextmanager


@contextmanager
def no_descriptors():
    """Files and sockets that are open go on working, but no other can be opened."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
