"""ingress: the hosts of Ingresses, Gateways and routes resolve to their controller's Service."""

from .plugin import Ingress

__all__ = ["Ingress"]
