apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: bayesd
spec:
  scaleTargetRef: {name: bayesd}
  minReplicaCount: 1
  maxReplicaCount: 6
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.default.svc:9092
        consumerGroup: spam  # the config's name
        topic: spam.events
        lagThreshold: "100000"  # a few seconds of one replica's work
        offsetResetPolicy: earliest  # as kafka.start
