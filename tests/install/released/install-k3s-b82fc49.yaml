# What `corepy install --plugin hello.py --control` of b82fc49 changed in k3s's CoreDNS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coredns
  namespace: kube-system
  labels:
    k8s-app: kube-dns
  annotations:
    corepy/changed: image,strategy
    corepy/saved: '{"version": 1, "image": "corepy:old", "originals": {"image": "rancher/mirrored-coredns-coredns:1.12.1",
      "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1, "maxSurge": "25%"}}}}'
    objectset.rio.cattle.io/owner-gvk: k3s.cattle.io/v1, Kind=Addon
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
        corepy/digest: bd370c67cfc06272
    spec:
      volumes:
      - name: config-volume
        configMap:
          name: coredns
          items:
          - key: Corefile
            path: Corefile
          - key: NodeHosts
            path: NodeHosts
          defaultMode: 420
      - name: custom
        configMap:
          name: coredns-custom
          defaultMode: 420
          optional: true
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
        - name: custom
          mountPath: /etc/coredns/custom
        - name: corepy-plugins
          readOnly: true
          mountPath: /etc/corepy/plugins
        livenessProbe:
          httpGet:
            path: /health
            port: 8080
            scheme: HTTP
          initialDelaySeconds: 60
          timeoutSeconds: 5
          periodSeconds: 10
          successThreshold: 1
          failureThreshold: 5
        readinessProbe:
          httpGet:
            path: /ready
            port: 8181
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
            - all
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
  annotations:
    objectset.rio.cattle.io/owner-gvk: k3s.cattle.io/v1, Kind=Addon
data:
  Corefile: |
    .:53 {
        errors
        health
        ready
        kubernetes cluster.local in-addr.arpa ip6.arpa {
          pods insecure
          fallthrough in-addr.arpa ip6.arpa
        }
        hosts /etc/coredns/NodeHosts {
          ttl 60
          reload 15s
          fallthrough
        }
        prometheus :9153
        cache 30
        loop
        reload
        loadbalance
        import /etc/coredns/custom/*.override
        forward . /etc/resolv.conf
        python /etc/corepy/plugins/hello.py # added by corepy install
        control # added by corepy install
    }
    import /etc/coredns/custom/*.server
    import /etc/coredns/custom/*.none
  NodeHosts: "172.18.0.2 node-1 host.k3d.internal\n# second node\n172.18.0.3\tnode-2  # trailing words\n\
    fd00:18::3 node-2\n"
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
        "image": "rancher/mirrored-coredns-coredns:1.12.1",
        "imagePullPolicy": "IfNotPresent",
        "command": null,
        "addedCapabilities": [
          "NET_BIND_SERVICE"
        ],
        "replicas": 1
      },
      "configMap": "coredns",
      "key": "Corefile",
      "corefile": ".:53 {\n    errors\n    health\n    ready\n    kubernetes cluster.local in-addr.arpa ip6.arpa {\n      pods insecure\n      fallthrough in-addr.arpa ip6.arpa\n    }\n    hosts /etc/coredns/NodeHosts {\n      ttl 60\n      reload 15s\n      fallthrough\n    }\n    prometheus :9153\n    cache 30\n    loop\n    reload\n    loadbalance\n    import /etc/coredns/custom/*.override\n    forward . /etc/resolv.conf\n}\nimport /etc/coredns/custom/*.server\nimport /etc/coredns/custom/*.none\n"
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
