# The first start downloads and converts the model, which may take half an hour on a slow link.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: embedder}
spec:
  template:
    spec:
      containers:
        - name: service
          startupProbe: {httpGet: {path: /readyz}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 360}
