# Card fraud, from fields of mixed types, where only the frauds get a label, days later.
#   fraud.events:  {"id": "t1", "amount": 912.5, "merchant": "m-17", "user": {"country": "KR", "age_days": 2}}
#   fraud.labels:  {"id": "t1", "label": "fraud"}
name: fraud

kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:localhost:9092}

features:
  amount: {kind: number}
  merchant: {kind: category}
  country: {kind: category, path: user.country}
  account_age: {kind: number, path: user.age_days}
  card_present: {kind: boolean}
  basket: {kind: counts}  # ["gift-card", "phone"], or {"gift-card": 3}

labels:
  window: 30d  # how long a chargeback may take
  default: ok  # learned for each event once a chargeback would have come, and corrected if one still does

model:
  half_life: 90d  # an event starts to fade when it happens, not when its label comes

decision:
  costs:  # actual, then predicted
    fraud: {ok: 50}
    ok: {fraud: 1}

output:
  explain: 3
  include: [amount, merchant]
