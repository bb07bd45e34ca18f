# A name in the cluster for a service outside it.
apiVersion: v1
kind: Service
metadata:
  name: payments
spec:
  type: ExternalName
  externalName: example.com
