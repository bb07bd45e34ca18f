# A Deployment's pods under a headless Service.
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  clusterIP: None
  selector: {app: api}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - {name: main, image: busybox}
