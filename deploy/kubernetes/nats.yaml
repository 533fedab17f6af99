apiVersion: v1
kind: Service
metadata: {name: nats}
spec:
  clusterIP: None
  # The servers must find each other before any of them can be ready.
  publishNotReadyAddresses: true
  selector: {app: nats}
  ports: [{name: client, port: 4222}, {name: cluster, port: 6222}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: nats}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: nats}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nats}
spec:
  serviceName: nats
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: nats}}
  template:
    metadata: {labels: {app: nats}}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: nats}}
      containers:
        - name: nats
          image: nats:2.15.1-alpine
          command: [sh, /etc/nats/start.sh]
          env:
            - {name: SERVER_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PEERS, value: "nats-0.nats:6222 nats-1.nats:6222 nats-2.nats:6222"}
            - {name: SEMBUS_SYNC, value: always}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          # Recovering a large store can take minutes.
          startupProbe: {httpGet: {path: "/healthz?js-enabled-only=true", port: 8222}, failureThreshold: 90}
          readinessProbe: {httpGet: {path: "/healthz?js-server-only=true", port: 8222}}
          livenessProbe: {httpGet: {path: "/healthz?js-enabled-only=true", port: 8222}, periodSeconds: 30}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/nats}
            - {name: auth, mountPath: /secrets/auth, readOnly: true}
      volumes:
        - {name: config, configMap: {name: nats}}
        - {name: auth, secret: {secretName: nats-auth, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
