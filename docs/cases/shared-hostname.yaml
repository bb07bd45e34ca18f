# A Deployment whose template gives all its pods one hostname.
apiVersion: v1
kind: Service
metadata:
  name: cache
spec:
  clusterIP: None
  selector: {app: cache}
  ports:
    - {name: memcache, port: 11211}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 2
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      hostname: node
      subdomain: cache
      containers:
        - {name: main, image: busybox}
