from tests.support.control import _controlled_process, server  # noqa: F401
