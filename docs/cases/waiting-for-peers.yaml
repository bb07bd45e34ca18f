# A StatefulSet whose first pod waits for its peers, and that pod as the cluster has it.
apiVersion: v1
kind: Service
metadata:
  name: peers
spec:
  clusterIP: None
  selector: {app: ring}
  ports:
    - {name: gossip, port: 7946}
---
apiVersion: v1
kind: Pod
metadata:
  name: ring-0
  labels: {app: ring}
spec:
  hostname: ring-0
  subdomain: peers
  initContainers:
    - {name: find-peers, image: busybox}
  containers:
    - {name: main, image: busybox}
status:
  phase: Pending
  podIP: 10.244.1.7
  conditions:
    - {type: Initialized, status: "False"}
    - {type: Ready, status: "False"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ring
spec:
  serviceName: peers
  replicas: 3
  selector:
    matchLabels: {app: ring}
  template:
    metadata:
      labels: {app: ring}
    spec:
      containers:
        - {name: main, image: busybox}
      initContainers:
        - name: find-peers
          image: busybox
          command: [sh, -c, "until nslookup -type=SRV peers; do sleep 1; done"]
