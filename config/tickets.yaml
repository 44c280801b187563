# Routes support tickets to any number of teams. A new team is just a new label.
#   tickets.training:  {"subject": "Card declined", "body": "...", "plan": "pro", "team": "payments"}
#   tickets.events:    the same without a team. The training backlog is learned first.
name: tickets

kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:localhost:9092}

fields:
  id: ticket_id
  label: team

features:
  subject: {kind: text}
  body: {kind: text, characters: false}  # long texts do well on words alone, and faster
  plan: {kind: category}

decision:
  min_probability: 0.6  # under this the label is null: leave the ticket to a person

output:
  top: 3
