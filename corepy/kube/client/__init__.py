"""Talking to an API server: kubeconfigs, credentials and requests."""

from ..errors import ApiError
from .replies import Page
from .requests import Client, connect

__all__ = ["ApiError", "Client", "Page", "connect"]
