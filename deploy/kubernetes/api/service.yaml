apiVersion: v1
kind: Service
metadata:
  name: bayesd-api
spec:
  selector: {app.kubernetes.io/name: bayesd}
  ports:
    - {name: api, port: 80, targetPort: api}
