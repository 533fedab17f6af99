# service-pod.yaml adds the probes, the settings and the number of replicas.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: router, labels: {sembus/role: service}}
spec:
  serviceName: router
  selector: {matchLabels: {app: router}}
  template:
    metadata: {labels: {app: router}}
    spec:
      containers:
        - {name: service, image: sembus, args: [sembus, serve, router], volumeMounts: [{name: data, mountPath: /data}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: embedder, labels: {sembus/role: service}}
spec:
  serviceName: embedder
  selector: {matchLabels: {app: embedder}}
  template:
    metadata: {labels: {app: embedder}}
    spec:
      containers:
        - {name: service, image: sembus, args: [sembus, serve, embedder], volumeMounts: [{name: data, mountPath: /data}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: retrieval, labels: {sembus/role: service}}
spec:
  serviceName: retrieval
  selector: {matchLabels: {app: retrieval}}
  template:
    metadata: {labels: {app: retrieval}}
    spec:
      containers:
        - {name: service, image: sembus, args: [sembus, serve, retrieval], volumeMounts: [{name: data, mountPath: /data}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: consensus, labels: {sembus/role: service}}
spec:
  selector: {matchLabels: {app: consensus}}
  template:
    metadata: {labels: {app: consensus}}
    spec:
      containers: [{name: service, image: sembus, args: [sembus, serve, consensus]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, labels: {sembus/role: service}}
spec:
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      containers: [{name: service, image: sembus, args: [sembus, serve, gateway]}]
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  selector: {app: gateway}
  ports: [{name: http, port: 8470}]
