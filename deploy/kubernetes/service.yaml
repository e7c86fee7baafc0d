apiVersion: v1
kind: Service
metadata:
  name: sevscore
  labels:
    app.kubernetes.io/name: sevscore
spec:
  selector:
    app.kubernetes.io/name: sevscore
  ports:
    - { name: http, port: 8000, targetPort: http }
