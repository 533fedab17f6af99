# service-pod.yaml adds the probes and the settings. The headless Services name every replica, for scraping.
# `Parallel` lets the other pods start and scale while one is not ready.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: router, labels: {sembus/role: service}}
spec:
  replicas: 3
  serviceName: router
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: router}}
  template:
    metadata: {labels: {app: router}}
    spec:
      containers:
        - name: service
          image: sembus
          args: [sembus, serve, router]
          resources: {requests: {cpu: 500m, memory: 512Mi}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: router}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: router}
  ports: [{name: http, port: 8470}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: embedder, labels: {sembus/role: service}}
spec:
  replicas: 2
  serviceName: embedder
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: embedder}}
  template:
    metadata: {labels: {app: embedder}}
    spec:
      containers:
        - name: service
          image: sembus
          args: [sembus, serve, embedder]
          resources: {requests: {cpu: "1", memory: 1Gi}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: embedder}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: embedder}
  ports: [{name: http, port: 8470}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: retrieval, labels: {sembus/role: service}}
spec:
  replicas: 2
  serviceName: retrieval
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: retrieval}}
  template:
    metadata: {labels: {app: retrieval}}
    spec:
      containers:
        - name: service
          image: sembus
          args: [sembus, serve, retrieval]
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: retrieval}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: retrieval}
  ports: [{name: http, port: 8470}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: consensus, labels: {sembus/role: service}}
spec:
  replicas: 2
  selector: {matchLabels: {app: consensus}}
  template:
    metadata: {labels: {app: consensus}}
    spec:
      containers:
        - name: service
          image: sembus
          args: [sembus, serve, consensus]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: consensus}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: consensus}
  ports: [{name: http, port: 8470}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, labels: {sembus/role: service}}
spec:
  replicas: 2
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      containers:
        - name: service
          image: sembus
          args: [sembus, serve, gateway]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  selector: {app: gateway}
  ports: [{name: http, port: 8470}]
