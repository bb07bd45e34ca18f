"""Reading and writing Kubernetes objects. It knows no plugin and no DNS.

`client` and `manifests` bring large libraries, so they are imported only where they are used.
"""

from .errors import ApiError
from .selectors import Selector
from .source import Source

__all__ = ["ApiError", "Selector", "Source"]
