# Structured CloudEvents: {"specversion": "1.0", "id": "e1", "data": {"amount": 12.5}}
# In binary mode the value is the data itself: drop the `data.` prefixes, and set id to $header.ce_id.
name: orders
fields:
  id: id
  label: data.label
features:
  amount: {kind: number, path: data.amount}
  country: {kind: category, path: data.country}
