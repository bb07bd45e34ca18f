"""The parts of Kubernetes objects that decide which names exist, in the API's own shape."""

from .base import Labels, Metadata, Namespace, Object, Reference, key
from .origin import FieldPath, Origin, Place, dotted
from .pods import Container, Pod, PodAddress, PodCondition, PodSpec, PodStatus
from .services import (
    SERVICE_LABEL,
    Conditions,
    Endpoint,
    Endpoints,
    EndpointSlice,
    Port,
    Service,
    ServicePort,
)
from .workloads import LabelSelector, Other, PodTemplate, Rule, Workload

__all__ = [
    "SERVICE_LABEL",
    "Conditions",
    "Container",
    "Endpoint",
    "EndpointSlice",
    "Endpoints",
    "FieldPath",
    "LabelSelector",
    "Labels",
    "Metadata",
    "Namespace",
    "Object",
    "Origin",
    "Other",
    "Place",
    "Pod",
    "PodAddress",
    "PodCondition",
    "PodSpec",
    "PodStatus",
    "PodTemplate",
    "Port",
    "Reference",
    "Rule",
    "Service",
    "ServicePort",
    "Workload",
    "dotted",
    "key",
]
