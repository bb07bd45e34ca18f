# Traefik on the node whose ports kind publishes, and one server under several dev names.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: traefik, namespace: sso}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: traefik}
rules:
  - apiGroups: ["", discovery.k8s.io, networking.k8s.io, traefik.io]
    resources: ["*"]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: traefik}
subjects: [{kind: ServiceAccount, name: traefik, namespace: sso}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: traefik, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: traefik.io/ingress-controller}
---
apiVersion: v1
kind: Service
metadata: {name: traefik, namespace: sso, labels: {app.kubernetes.io/name: traefik}}
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: traefik}
  ports: [{name: websecure, port: 443, targetPort: 8443, nodePort: 30443}]
---
apiVersion: v1
kind: Pod
metadata: {name: traefik, namespace: sso, labels: {app.kubernetes.io/name: traefik}}
spec:
  nodeName: kind-control-plane
  serviceAccountName: traefik
  terminationGracePeriodSeconds: 0
  containers:
    - name: traefik
      image: traefik:lab
      args:
        - --global.checkNewVersion=false
        - --entryPoints.websecure.address=:8443
        - --entryPoints.websecure.http.tls
        - --providers.kubernetesIngress
        - --providers.kubernetesCRD
---
apiVersion: v1
kind: Pod
metadata: {name: auth, namespace: sso, labels: {app: auth}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: auth
      image: client:lab
      workingDir: /mnt
      command: [sh, -c, "echo issuer-ok > index.html; exec python3 -m http.server 8080"]
---
apiVersion: v1
kind: Service
metadata: {name: auth, namespace: sso}
spec: {selector: {app: auth}, ports: [{name: http, port: 80, targetPort: 8080}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: auth, namespace: sso}
spec:
  tls: [{secretName: dev-tls, hosts: [auth.localtest.me]}]
  rules:
    - host: auth.localtest.me
      http: &to-auth
        paths: [{path: /, pathType: Prefix, backend: {service: {name: auth, port: {number: 80}}}}]
    - {host: "*.apps.localtest.me", http: *to-auth}
---
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {name: auth, namespace: sso}
spec:
  entryPoints: [websecure]
  routes: [{match: "Host(`ir.localtest.me`)", kind: Rule, services: [{name: auth, port: 80}]}]
  tls: {secretName: dev-tls}
