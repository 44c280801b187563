# Spam or not, from a message's text.
#   to learn:    {"id": "m1", "text": "win cash now", "label": "spam"}
#   to predict:  {"id": "m2", "text": "lunch today?"}
# Send both to spam.events, and read spam.predictions. The topics are created on the first run.
name: spam

kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:localhost:9092}

features:
  text: {kind: text}

decision:
  threshold: {spam: 0.9}  # losing real mail is worse than letting spam through

output:
  explain: 3  # the three words that counted most
