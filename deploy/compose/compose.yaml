# Apache Kafka, two replicas, generated traffic, Prometheus and Grafana. For trying out, not for production.
#   docker compose -f deploy/compose/compose.yaml up --build
#   curl -H 'Authorization: Bearer demo' -d '{"text": "my parcel is late"}' 127.0.0.1:8080/v1/predict
name: bayesd

x-bayesd: &bayesd
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: on-failure
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"

  bayesd:
    <<: *bayesd
    depends_on: [kafka]
    deploy: {replicas: 2}
    ports: ["127.0.0.1:8080-8081:8080"]
    volumes: ["./bayesd.yaml:/etc/bayesd/config.yaml:ro", "./token:/etc/bayesd/token:ro", /var/tmp]
    environment: {SQLITE_TMPDIR: /var/tmp}

  traffic:
    <<: *bayesd
    depends_on: [bayesd]
    command: [demo, --keep-running, --bootstrap-servers, "kafka:19092"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/bayesd.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/bayesd.json:ro
