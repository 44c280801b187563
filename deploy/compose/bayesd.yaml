name: demo
kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:kafka:19092}
features:
  text: {kind: text}
  amount: {kind: number}
model: {half_life: 1000, history: 10m}
labels: {window: 1m}
output: {include: [text]}
http: {listen: "0.0.0.0:9464"}
api: {listen: "0.0.0.0:8080", token_file: "${API_TOKEN_FILE:/etc/bayesd/token}"}
