# What `corepy install --plugin hello.py --control` of b82fc49 changed in kubeadm's CoreDNS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coredns
  namespace: kube-system
  labels:
    k8s-app: kube-dns
  annotations:
    corepy/changed: image,replicas,strategy
    corepy/saved: '{"version": 1, "image": "corepy:old", "originals": {"image": "registry.k8s.io/coredns/coredns:v1.12.1",
      "replicas": 2, "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1, "maxSurge":
      "25%"}}}}'
spec:
  replicas: 1
  selector:
    matchLabels:
      k8s-app: kube-dns
  template:
    metadata:
      labels:
        corepy.test/server: install
        k8s-app: kube-dns
      annotations:
        corepy/digest: 944a9923cde785e2
    spec:
      volumes:
      - name: config-volume
        configMap:
          name: coredns
          items:
          - key: Corefile
            path: Corefile
          defaultMode: 420
      - name: corepy-plugins
        configMap:
          name: corepy-plugins
          defaultMode: 420
      containers:
      - name: coredns
        image: corepy:old
        args:
        - -conf
        - /etc/coredns/Corefile
        ports:
        - name: dns
          containerPort: 53
          protocol: UDP
        - name: dns-tcp
          containerPort: 53
          protocol: TCP
        - name: metrics
          containerPort: 9153
          protocol: TCP
        - name: liveness-probe
          containerPort: 8080
          protocol: TCP
        - name: readiness-probe
          containerPort: 8181
          protocol: TCP
        env:
        - name: COREPY_SELF_TEST
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        resources:
          limits:
            memory: 170Mi
          requests:
            cpu: 100m
            memory: 70Mi
        volumeMounts:
        - name: config-volume
          readOnly: true
          mountPath: /etc/coredns
        - name: corepy-plugins
          readOnly: true
          mountPath: /etc/corepy/plugins
        livenessProbe:
          httpGet:
            path: /health
            port: liveness-probe
            scheme: HTTP
          initialDelaySeconds: 60
          timeoutSeconds: 5
          periodSeconds: 10
          successThreshold: 1
          failureThreshold: 5
        readinessProbe:
          httpGet:
            path: /ready
            port: readiness-probe
            scheme: HTTP
          timeoutSeconds: 1
          periodSeconds: 10
          successThreshold: 1
          failureThreshold: 3
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
        securityContext:
          capabilities:
            add:
            - NET_BIND_SERVICE
            drop:
            - ALL
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: Default
      nodeSelector:
        kubernetes.io/os: linux
      serviceAccountName: coredns
      serviceAccount: coredns
      securityContext: {}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              labelSelector:
                matchExpressions:
                - key: k8s-app
                  operator: In
                  values:
                  - kube-dns
              topologyKey: kubernetes.io/hostname
      schedulerName: default-scheduler
      tolerations:
      - key: CriticalAddonsOnly
        operator: Exists
      - key: node-role.kubernetes.io/control-plane
        effect: NoSchedule
      priorityClassName: system-cluster-critical
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  revisionHistoryLimit: 10
  progressDeadlineSeconds: 600
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: coredns
  namespace: kube-system
data:
  Corefile: |
    .:53 {
        errors
        health {
           lameduck 5s
        }
        ready
        kubernetes cluster.local in-addr.arpa ip6.arpa {
           pods insecure
           fallthrough in-addr.arpa ip6.arpa
           ttl 30
        }
        prometheus :9153
        forward . /etc/resolv.conf {
           max_concurrent 1000
        }
        cache 30 {
           disable success cluster.local
           disable denial cluster.local
        }
        loop
        reload
        loadbalance
        python /etc/corepy/plugins/hello.py # added by corepy install
        control # added by corepy install
    }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: corepy-backup
  namespace: kube-system
  labels:
    app.kubernetes.io/managed-by: corepy
immutable: true
data:
  backup.json: |
    {
      "version": 1,
      "namespace": "kube-system",
      "deployment": "coredns",
      "container": "coredns",
      "settings": {
        "image": "registry.k8s.io/coredns/coredns:v1.12.1",
        "imagePullPolicy": "IfNotPresent",
        "command": null,
        "addedCapabilities": [
          "NET_BIND_SERVICE"
        ],
        "replicas": 2
      },
      "configMap": "coredns",
      "key": "Corefile",
      "corefile": ".:53 {\n    errors\n    health {\n       lameduck 5s\n    }\n    ready\n    kubernetes cluster.local in-addr.arpa ip6.arpa {\n       pods insecure\n       fallthrough in-addr.arpa ip6.arpa\n       ttl 30\n    }\n    prometheus :9153\n    forward . /etc/resolv.conf {\n       max_concurrent 1000\n    }\n    cache 30 {\n       disable success cluster.local\n       disable denial cluster.local\n    }\n    loop\n    reload\n    loadbalance\n}\n"
    }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: corepy-plugins
  namespace: kube-system
  labels:
    app.kubernetes.io/managed-by: corepy
data:
  hello.py: |
    from corepy import Plugin


    class Hello(Plugin):
        name = "hello"

        def __init__(self, directive):
            self.address = directive.text()

        async def serve(self, request, next):
            if request.name != "hello.test.":
                return await next(request)
            return request.reply(f"{request.name} 30 IN A {self.address}")
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: corepy-install
  labels:
    app.kubernetes.io/managed-by: corepy
rules:
- verbs:
  - list
  - watch
  apiGroups:
  - ''
  resources:
  - namespaces
- verbs:
  - list
  - watch
  apiGroups:
  - ''
  resources:
  - pods
- verbs:
  - list
  - watch
  apiGroups:
  - ''
  resources:
  - services
- verbs:
  - list
  - watch
  apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: corepy-install
  labels:
    app.kubernetes.io/managed-by: corepy
subjects:
- kind: ServiceAccount
  name: coredns
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: corepy-install
