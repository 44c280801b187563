# A help desk with many customers. Each gets a model of its own, with its own queues and words.
#   helpdesk.events:  {"account": "acme", "id": "t1", "text": "my card was declined"}
#   helpdesk.labels:  {"account": "acme", "id": "t1", "queue": "payments"}
name: helpdesk

kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:localhost:9092}

fields:
  tenant: account  # or $key, or $header.NAME
  label: queue

features:
  text: {kind: text}

labels:
  window: 14d

model:
  max_classes: 200  # for each customer
  max_memory: 2GiB  # for all of them together
