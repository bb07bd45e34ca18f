# The demo's pods. Their addresses are on loopback, so application.py can ask from them.
apiVersion: v1
kind: Pod
metadata:
  name: storefront-6d4cf56db6-k2xq7
  namespace: default
  labels: {app: storefront, pod-template-hash: 6d4cf56db6}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: storefront-6d4cf56db6, controller: true}]
spec:
  containers: [{name: app, image: storefront}]
status:
  phase: Running
  podIP: 127.0.7.1
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-6d4cf56db6-p9mzt
  namespace: default
  labels: {app: checkout, pod-template-hash: 6d4cf56db6}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-6d4cf56db6, controller: true}]
spec:
  containers: [{name: app, image: checkout}]
status:
  phase: Running
  podIP: 127.0.7.2
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: mailer-6d4cf56db6-w5hbn
  namespace: default
  labels: {app: mailer, pod-template-hash: 6d4cf56db6}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: mailer-6d4cf56db6, controller: true}]
spec:
  containers: [{name: app, image: mailer}]
status:
  phase: Running
  podIP: 127.0.7.3
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: zk-0
  namespace: queue
  labels: {app: zk}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: zk, controller: true}]
spec:
  hostname: zk-0
  subdomain: zk
  containers: [{name: app, image: zk}]
status:
  phase: Running
  podIP: 127.0.7.10
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: zk-1
  namespace: queue
  labels: {app: zk}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: zk, controller: true}]
spec:
  hostname: zk-1
  subdomain: zk
  containers: [{name: app, image: zk}]
status:
  phase: Running
  podIP: 127.0.7.11
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: zk-2
  namespace: queue
  labels: {app: zk}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: zk, controller: true}]
spec:
  hostname: zk-2
  subdomain: zk
  containers: [{name: app, image: zk}]
status:
  phase: Running
  podIP: 127.0.7.12
  conditions: [{type: Ready, status: "False"}]
---
apiVersion: v1
kind: Service
metadata:
  name: zk
  namespace: queue
spec:
  clusterIP: None
  selector: {app: zk}
  ports: [{name: peer, port: 2888}]
