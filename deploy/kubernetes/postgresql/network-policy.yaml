# Policies add up, so this lets the service reach its database and nothing else.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sevscore-postgresql
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sevscore
  policyTypes: [Egress]
  egress:
    # Give your database's labels here. For one outside the cluster, give an ipBlock instead.
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: postgresql
      ports:
        - { port: 5432, protocol: TCP }
    # The cluster's DNS resolves the database's name.
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
          podSelector:
            matchLabels:
              k8s-app: kube-dns
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
