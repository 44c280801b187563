apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: bayesd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: bayesd}
  endpoints:
    - {port: metrics, interval: 15s}
