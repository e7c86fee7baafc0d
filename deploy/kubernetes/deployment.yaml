apiVersion: apps/v1
kind: Deployment
metadata:
  name: sevscore
  labels:
    app.kubernetes.io/name: sevscore
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: sevscore
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sevscore
    spec:
      automountServiceAccountToken: false
      # Otherwise the Service's name would set SEVSCORE_PORT to tcp://…
      enableServiceLinks: false
      # Longer than the drain and the shutdown timeout together.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sevscore
      containers:
        - name: sevscore
          image: sevscore:0.1.0
          command: [sevscore, serve]
          env:
            - { name: SEVSCORE_MODELS, value: /models }
            - { name: SEVSCORE_HOST, value: 0.0.0.0 }
            - { name: SEVSCORE_API_KEYS_FILE, value: /keys/keys }
            - { name: SEVSCORE_DRAIN_SECONDS, value: "10" }
            - { name: SEVSCORE_SHUTDOWN_TIMEOUT, value: "20" }
            # The URL of the PostgreSQL database that the replicas share. Without this secret, nothing is recorded.
            - name: SEVSCORE_AUDIT
              valueFrom:
                secretKeyRef: { name: sevscore-store, key: url, optional: true }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: models
          persistentVolumeClaim: { claimName: sevscore-models, readOnly: true }
        - name: keys
          secret: { secretName: sevscore-keys, defaultMode: 288 } # 0440
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 64Mi }
