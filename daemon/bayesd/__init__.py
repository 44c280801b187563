"""Online Naive Bayes for Kafka."""
