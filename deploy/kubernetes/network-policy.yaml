# No outbound connection is allowed. With a database, also apply the policy in postgresql/.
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
