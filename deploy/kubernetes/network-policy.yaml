apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: nats}
spec:
  podSelector: {matchLabels: {app: nats}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6222}]
      from: [{podSelector: {matchLabels: {app: nats}}}]
    - ports: [{port: 4222}]
      from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [router, embedder, retrieval, consensus, gateway]}]
        # Agents, in any namespace. They also need a password.
        - namespaceSelector: {}
          podSelector: {matchLabels: {sembus/client: "true"}}
