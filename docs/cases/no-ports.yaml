# A headless Service with no ports.
apiVersion: v1
kind: Service
metadata:
  name: nodes
spec:
  clusterIP: None
  selector: {app: node}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: node
spec:
  serviceName: nodes
  replicas: 2
  selector:
    matchLabels: {app: node}
  template:
    metadata:
      labels: {app: node}
    spec:
      containers:
        - {name: main, image: busybox}
