# kubectl apply -k deploy/kubernetes. See docs/production.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sembus
resources: [namespace.yaml, nats.yaml, services.yaml]
images:
  # Point it at the image that you built from deploy/Dockerfile.
  - {name: sembus, newTag: 0.2.0}
configMapGenerator:
  - name: nats
    files: [nats.conf]
  - name: sembus
    literals:
      - SEMBUS_URL=nats://nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222
      - SEMBUS_REPLICAS=3
      - SEMBUS_DATA_DIR=/data
      - SEMBUS_HTTP_HOST=0.0.0.0
      - SEMBUS_SERVICE_PORT=8470
      - HF_HOME=/data/huggingface
      - XDG_CACHE_HOME=/data/cache
patches:
  - path: service-pod.yaml
    target: {labelSelector: sembus/role=service}
