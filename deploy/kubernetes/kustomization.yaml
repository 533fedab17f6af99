# sembus auth --setup --data deploy/kubernetes, and then kubectl apply --server-side -k deploy/kubernetes.
# See docs/production.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sembus
resources: [namespace.yaml, ../nats, nats.yaml, network-policy.yaml, services.yaml]
images:
  # Point it at the image that you built from deploy/Dockerfile.
  - {name: sembus, newTag: 0.3.0}
configMapGenerator:
  - name: sembus
    literals:
      - SEMBUS_URL=nats://nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222
      - SEMBUS_REPLICAS=3
      - SEMBUS_AUTH_FILE=/secrets/auth/services.env
      - SEMBUS_DATA_DIR=/data
      - SEMBUS_HTTP_HOST=0.0.0.0
      - SEMBUS_SERVICE_PORT=8470
      - HF_HOME=/data/huggingface
      - XDG_CACHE_HOME=/data/cache
# These keep their names when they change, so that running pods follow them without a restart.
secretGenerator:
  - name: nats-auth
    files: [auth/accounts.conf, auth/one-account.conf, auth/route-password]
    options: {disableNameSuffixHash: true}
  - name: sembus-auth
    files: [auth/services.env]
    options: {disableNameSuffixHash: true}
patches:
  - path: service-pod.yaml
    target: {labelSelector: sembus/role=service}
  - path: embedder-pod.yaml
    target: {kind: StatefulSet, name: embedder}
