"""A cluster's objects and its Corefile: live, or from manifests, Kustomize and Helm."""
