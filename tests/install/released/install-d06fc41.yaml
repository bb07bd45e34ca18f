apiVersion: apps/v1
kind: Deployment
metadata:
  name: dns
  namespace: kube-system
  annotations:
    corepy/changed: image,imagePullPolicy,command,addedCapabilities,replicas
spec:
  replicas: 1
  selector:
    matchLabels:
      k8s-app: kube-dns
  template:
    metadata:
      labels:
        k8s-app: kube-dns
      annotations:
        corepy/digest: ea4959a28ce30de0
    spec:
      volumes:
      - name: config
        configMap:
          name: dns-conf
          defaultMode: 420
      - name: corepy-plugins
        configMap:
          name: corepy-plugins
          defaultMode: 420
      containers:
      - name: coredns
        image: corepy:dev
        command:
        - corepy
        args:
        - -conf
        - /etc/coredns/Corefile
        resources: {}
        volumeMounts:
        - name: config
          mountPath: /etc/coredns
        - name: corepy-plugins
          readOnly: true
          mountPath: /etc/corepy/plugins
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
        securityContext:
          capabilities:
            add:
            - NET_BIND_SERVICE
            drop:
            - ALL
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      securityContext: {}
      schedulerName: default-scheduler
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 25%
      maxSurge: 25%
  revisionHistoryLimit: 10
  progressDeadlineSeconds: 600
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
      "deployment": "dns",
      "container": "coredns",
      "settings": {
        "image": "coredns:1",
        "imagePullPolicy": "Always",
        "command": [
          "/bin/coredns"
        ],
        "addedCapabilities": null,
        "replicas": 2
      },
      "configMap": "dns-conf",
      "key": "Corefile",
      "corefile": ". { whoami }\n"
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
apiVersion: v1
kind: ConfigMap
metadata:
  name: dns-conf
  namespace: kube-system
  annotations:
    corepy/replaced: 'true'
data:
  Corefile: |
    . { whoami
        python /etc/corepy/plugins/hello.py # added by corepy install
        control # added by corepy install
    }
