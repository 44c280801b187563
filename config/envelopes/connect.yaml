# Kafka Connect's JSON, with schemas enabled: {"schema": {...}, "payload": {"id": 1, "amount": 12.5}}
name: orders
fields:
  root: payload  # every other path starts here
features:
  amount: {kind: number}
  country: {kind: category}
