# corepy beside the cluster's own DNS, behind a Service of its own: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: corepy
labels:
  - pairs:
      app.kubernetes.io/name: corepy
    includeSelectors: true
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
  - service.yaml
configMapGenerator:
  - name: corepy
    files:
      - Corefile
images:
  - name: corepy
    newTag: dev
