apiVersion: v1
kind: Namespace
metadata:
  name: corepy
  labels:
    pod-security.kubernetes.io/enforce: restricted
