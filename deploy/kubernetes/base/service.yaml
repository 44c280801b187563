apiVersion: v1
kind: Service
metadata:
  name: bayesd
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a replica that isn't ready has the metrics that say why
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
