apiVersion: v1
kind: Service
metadata: {name: price, namespace: shop}
spec:
  selector: {app: price}
  clusterIP: 10.96.4.7
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: price, namespace: shop}
spec:
  selector: {matchLabels: {app: price}}
  template:
    metadata: {labels: {app: price}}
    spec:
      containers: [{name: main, image: price, ports: [{containerPort: 8080}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: main
          image: web
          env: [{name: PRICE_URL, value: "http://price:8080/items"}]
