apiVersion: v1
kind: Namespace
metadata:
  name: sembus
  labels: {pod-security.kubernetes.io/enforce: restricted}
