# What every service's pods share; the kind and name here are ignored.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: any}
spec:
  template:
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: service
          envFrom:
            - configMapRef: {name: sembus}
            - secretRef: {name: sembus-secrets, optional: true}
          ports: [{name: http, containerPort: 8470}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: auth, mountPath: /secrets/auth, readOnly: true}]
      volumes: [{name: auth, secret: {secretName: sembus-auth, defaultMode: 0440}}]
