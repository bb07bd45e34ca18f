# The shop reads its stock from a database with two pods, and charges at api.pay.example.
apiVersion: v1
kind: Pod
metadata: {name: shop, labels: {app: shop}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: shop
      image: python:3.13-slim
      readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
      command:
        - python3
        - -c
        - |
          import http.server, json, time, urllib.request

          BACKENDS = {
              "/stock": ["db-0.db:8080", "db-1.db:8080"],  # the second is the standby
              "/pay": ["api.pay.example"],
          }

          def fetch(hosts):
              for host in hosts:
                  try:
                      with urllib.request.urlopen(f"http://{host}/", timeout=10) as reply:
                          return {"ok": reply.read().decode().strip()}
                  except OSError as failure:
                      error = str(failure)
              return {"error": error}

          class Handler(http.server.BaseHTTPRequestHandler):
              def do_GET(self):
                  began = time.monotonic()
                  result = fetch(BACKENDS[self.path]) | {"seconds": time.monotonic() - began}
                  self.send_response(200)
                  self.end_headers()
                  self.wfile.write(json.dumps(result).encode())

          class Server(http.server.ThreadingHTTPServer):
              # http.server would look its own name up.
              server_bind = http.server.socketserver.TCPServer.server_bind

          Server(("", 8000), Handler).serve_forever()
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {clusterIP: None, selector: {app: db}, ports: [{name: http, port: 8080}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: db
          image: busybox:1.37
          command: [sh, -c, "mkdir /w; hostname > /w/index.html; exec httpd -f -p 8080 -h /w"]
---
# Stands in for the payment provider.
apiVersion: v1
kind: Service
metadata: {name: mock}
spec: {selector: {app: mock}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: mock, labels: {app: mock}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: mock
      image: busybox:1.37
      command: [sh, -c, "mkdir /w; echo paid > /w/index.html; exec httpd -f -p 8080 -h /w"]
