# The Service was renamed, and the StatefulSet still has its old name.
apiVersion: v1
kind: Service
metadata:
  name: workers
spec:
  clusterIP: None
  selector: {app: worker}
  ports:
    - {name: rpc, port: 7000}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: w
spec:
  serviceName: workers-old
  replicas: 2
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - {name: main, image: busybox}
