from tests.plugins.control.walks import running  # noqa: F401
from tests.support.control import _controlled_process, server  # noqa: F401
