# Debezium change events: {"payload": {"op": "u", "before": {...}, "after": {"id": 1, "amount": 12.5}}}
# Deletes and their tombstones are skipped.
# With schemas.enable=false, give a DECIMAL column its scale: {kind: number, scale: 2}
# A row's id is its `id` column, or else its primary key, which Debezium sends as the Kafka key.
name: orders
fields:
  root: payload.after  # just `after` if the converter has schemas.enable=false
features:
  amount: {kind: number}
  country: {kind: category}
labels:
  window: 30d  # within this, an update replaces what its row taught instead of teaching it again
