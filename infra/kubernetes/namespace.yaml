apiVersion: v1
kind: Namespace
metadata:
  name: vericlust
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Nothing is let in, apart from what the policies beside Redis, the owner and the gateway allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-ingress
spec:
  podSelector: {}
  policyTypes: [Ingress]
