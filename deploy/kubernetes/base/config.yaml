name: spam
kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:kafka:9092}
  # tls: {ca_file: /run/secrets/bayesd/ca.pem}
  # sasl: {mechanism: SCRAM-SHA-512, username: bayesd, password_file: /run/secrets/bayesd/password}
features:
  text: {kind: text}
http: {listen: "0.0.0.0:9464"}
# api: {listen: "0.0.0.0:8080", token_file: /run/secrets/bayesd/api-token}
