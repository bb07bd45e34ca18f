# What `corepy up` of b82fc49 made beside kubeadm's CoreDNS, with a plugin and added lines.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coredns
  namespace: kube-system
  labels:
    k8s-app: kube-dns
spec:
  replicas: 0
  selector:
    matchLabels:
      k8s-app: kube-dns
  template:
    metadata:
      labels:
        k8s-app: kube-dns
    spec:
      volumes:
      - name: config-volume
        configMap:
          name: coredns
          items:
          - key: Corefile
            path: Corefile
          defaultMode: 420
      containers:
      - name: coredns
        image: registry.k8s.io/coredns/coredns:v1.12.1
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
      maxUnavailable: 1
      maxSurge: 25%
  revisionHistoryLimit: 10
  progressDeadlineSeconds: 600
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: corepy
  namespace: kube-system
  labels:
    app.kubernetes.io/managed-by: corepy
    corepy.test/server: up
spec:
  replicas: 2
  selector:
    matchLabels:
      corepy.test/server: up
  template:
    metadata:
      labels:
        corepy.test/server: up
        k8s-app: kube-dns
      annotations:
        corepy/digest: 71deb486cd
    spec:
      volumes:
      - name: config-volume
        configMap:
          name: coredns
          items:
          - key: Corefile
            path: Corefile
          defaultMode: 420
      - name: corepy
        configMap:
          name: corepy-7dd70c58a8
          items:
          - key: overlay
            path: overlay
          - key: plugins.hello.py
            path: plugins/hello.py
          defaultMode: 420
      containers:
      - name: corepy
        image: corepy:old
        args:
        - -conf
        - /etc/coredns/Corefile
        - -overlay
        - /etc/corepy/overlay
        - -dns.port
        - '53'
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
        - name: POD_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 70Mi
        volumeMounts:
        - name: config-volume
          readOnly: true
          mountPath: /etc/coredns
        - name: corepy
          readOnly: true
          mountPath: /etc/corepy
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
            port: 8181
            scheme: HTTP
          timeoutSeconds: 5
          periodSeconds: 1
          successThreshold: 1
          failureThreshold: 10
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
      maxSurge: 100%
  revisionHistoryLimit: 1
  progressDeadlineSeconds: 600
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: corepy-7dd70c58a8
  namespace: kube-system
  labels:
    app.kubernetes.io/managed-by: corepy
    corepy.test/server: up
immutable: true
data:
  overlay: |
    # Written by corepy up. Version 1.
    @all {
        control {
            objects
        }
        python /etc/corepy/plugins/hello.py
    }
    @main {
        ready
        ingress
        hello 192.0.2.7
        tsig {
            secret key.test. c2VjcmV0LWtleS1vZi10aGUtdGVzdA==
        }
    }
    corp.example:53 {
        forward . 10.0.0.1
    }
  plugins.hello.py: |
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
  name: corepy-up
  namespace: kube-system
  labels:
    app.kubernetes.io/managed-by: corepy
    corepy.test/server: up
data:
  state.json: |
    {
      "version": 1,
      "namespace": "kube-system",
      "deployment": "coredns",
      "container": "coredns",
      "replicas": 2
    }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: corepy-cd8df0d07e
  labels:
    app.kubernetes.io/managed-by: corepy
    corepy.test/server: up
rules:
- verbs:
  - list
  - watch
  apiGroups:
  - ''
  resources:
  - namespaces
  - pods
  - services
- verbs:
  - list
  - watch
  apiGroups:
  - corepy.test
  resources:
  - dnsfaults
  - dnsrecords
- verbs:
  - patch
  apiGroups:
  - corepy.test
  resources:
  - dnsfaults/status
  - dnsrecords/status
- verbs:
  - create
  - delete
  - list
  - patch
  - watch
  apiGroups:
  - corepy.test
  resources:
  - dnsreplicas
- verbs:
  - list
  - watch
  apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
- verbs:
  - list
  - watch
  apiGroups:
  - gateway.networking.k8s.io
  resources:
  - gatewayclasses
  - gateways
  - grpcroutes
  - httproutes
  - tlsroutes
- verbs:
  - list
  - watch
  apiGroups:
  - networking.k8s.io
  resources:
  - ingressclasses
  - ingresses
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: corepy-cd8df0d07e
  labels:
    app.kubernetes.io/managed-by: corepy
    corepy.test/server: up
subjects:
- kind: ServiceAccount
  name: coredns
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: corepy-cd8df0d07e
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnsfaults.corepy.test
  labels:
    app.kubernetes.io/managed-by: corepy
    corepy.test/server: up
spec:
  group: corepy.test
  names:
    plural: dnsfaults
    singular: dnsfault
    kind: DNSFault
    listKind: DNSFaultList
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Makes queries fail or wait for the pods of its namespace or, in kube-system, for
          every client.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              client:
                description: Hit only clients in this CIDR, or at this address.
                type: string
              count:
                description: End after so many hits.
                type: integer
                minimum: 1
              delay:
                description: 'Answer this much later: seconds, or text such as 300ms.'
                pattern: "^([0-9]*\\.?[0-9]+|(([0-9]*\\.?[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
                x-kubernetes-int-or-string: true
              drop:
                description: Send no reply.
                type: boolean
              duration:
                description: 'End after this long: seconds, or text such as 2m.'
                pattern: "^([0-9]*\\.?[0-9]+|(([0-9]*\\.?[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
                x-kubernetes-int-or-string: true
              except:
                description: Names to spare, as in name.
                type: array
                maxItems: 256
                items:
                  type: string
              name:
                description: The names to hit. * stands for any text, dots too.
                type: string
                minLength: 1
              namespace:
                description: Only for the pods of this namespace.
                type: string
                pattern: ^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$
              outside:
                description: Hit only names that would leave the cluster.
                type: boolean
              podSelector:
                description: Only for the pods with these labels.
                type: object
                properties:
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          items:
                            type: string
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
              probability:
                description: Hit only this share of queries.
                type: number
                maximum: 1
                minimum: 0
              rcode:
                description: Answer with this response code, such as SERVFAIL.
                pattern: ^([A-Za-z]+|[0-9]|1[0-5])$
                x-kubernetes-int-or-string: true
              seed:
                description: Makes probability repeat the same sequence.
                type: integer
              truncate:
                description: Over UDP, send an empty reply with TC set.
                type: boolean
              type:
                description: Hit only queries of this type, such as AAAA.
                x-kubernetes-int-or-string: true
            x-kubernetes-validations:
            - rule: '[has(self.rcode), has(self.delay), has(self.drop) && self.drop, has(self.truncate)
                && self.truncate].filter(given, given).size() == 1'
              message: a fault has exactly one of rcode, delay, drop, truncate
            - rule: has(self.name) || has(self.outside) && self.outside
              message: the name is missing
            - rule: '!has(self.seed) || has(self.probability)'
              message: a seed does nothing without a probability
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    lastTransitionTime:
                      type: string
                      format: date-time
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
              observedGeneration:
                description: The generation that this status is about.
                type: integer
              replicas:
                description: The replicas that had taken it up by the last change.
                type: array
                items:
                  type: string
              startedAt:
                description: When the first replica took that generation up.
                type: string
                format: date-time
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Active
      type: string
      jsonPath: .status.conditions[?(@.type=="Active")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Active")].reason
    - name: Query
      type: string
      jsonPath: .spec.name
    - name: Rcode
      type: string
      jsonPath: .spec.rcode
    - name: Delay
      type: string
      jsonPath: .spec.delay
    - name: Drop
      type: string
      jsonPath: .spec.drop
    - name: Truncate
      type: string
      jsonPath: .spec.truncate
    - name: Outside
      type: string
      jsonPath: .spec.outside
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Pods
      type: string
      priority: 1
      jsonPath: .spec.podSelector
    - name: Message
      type: string
      priority: 1
      jsonPath: .status.conditions[?(@.type=="Active")].message
  conversion:
    strategy: None
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnsrecords.corepy.test
  labels:
    app.kubernetes.io/managed-by: corepy
    corepy.test/server: up
spec:
  group: corepy.test
  names:
    plural: dnsrecords
    singular: dnsrecord
    kind: DNSRecord
    listKind: DNSRecordList
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Overrides names for the pods of its namespace or, in kube-system, for every client.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - records
            properties:
              podSelector:
                description: Only for the pods with these labels.
                type: object
                properties:
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          items:
                            type: string
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
              records:
                description: What these names resolve to.
                type: array
                maxItems: 1000
                minItems: 1
                items:
                  description: 'A zone-file line, such as: api.example.com. 5 IN A 192.0.2.9'
                  type: string
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    lastTransitionTime:
                      type: string
                      format: date-time
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
              observedGeneration:
                description: The generation that this status is about.
                type: integer
              replicas:
                description: The replicas that had taken it up by the last change.
                type: array
                items:
                  type: string
              startedAt:
                description: When the first replica took that generation up.
                type: string
                format: date-time
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Active
      type: string
      jsonPath: .status.conditions[?(@.type=="Active")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Active")].reason
    - name: Records
      type: string
      jsonPath: .spec.records
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Pods
      type: string
      priority: 1
      jsonPath: .spec.podSelector
    - name: Message
      type: string
      priority: 1
      jsonPath: .status.conditions[?(@.type=="Active")].message
  conversion:
    strategy: None
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnsreplicas.corepy.test
  labels:
    app.kubernetes.io/managed-by: corepy
    corepy.test/server: up
spec:
  group: corepy.test
  names:
    plural: dnsreplicas
    singular: dnsreplica
    kind: DNSReplica
    listKind: DNSReplicaList
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: A running corepy server.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - renewTime
            properties:
              pod:
                description: NAMESPACE/NAME
                type: string
              renewTime:
                type: string
                format: date-time
    additionalPrinterColumns:
    - name: Renewed
      type: date
      jsonPath: .spec.renewTime
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
  conversion:
    strategy: None
