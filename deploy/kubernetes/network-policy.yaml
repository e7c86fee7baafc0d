# The service makes no outbound connection, so none is allowed.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sevscore
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sevscore
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: http
