apiVersion: apps/v1
kind: Deployment
metadata:
  name: bayesd
spec:
  replicas: 2
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: bayesd}
      containers:
        - name: bayesd
          image: bayesd
          ports:
            - {name: metrics, containerPort: 9464}
            - {name: api, containerPort: 8080}
          # Healthy while it restores the model or waits for Kafka: a restart would mend neither.
          startupProbe:
            httpGet: {path: /-/healthy, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/bayesd, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/bayesd, readOnly: true}
            - {name: join-cache, mountPath: /var/tmp}
      volumes:
        - name: config
          configMap: {name: bayesd}
        - name: secrets
          secret: {secretName: bayesd, optional: true}
        - name: join-cache
          emptyDir: {}
