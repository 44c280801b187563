"""The optional libraries that a config needs."""

from importlib.util import find_spec

from bayesd.config.schema import Config


def install_hint(extra: str) -> str:
    return f"In a clone of bayesd, run: pip install '.[{extra}]'"


def missing_extra(config: Config) -> str | None:
    kafka = config.kafka
    needs = [
        (config.schema_registry, "schema_registry", "registry", "fastavro"),
        (kafka.client == "librdkafka", "kafka.client", "fast", "confluent_kafka"),
        (kafka.sasl and kafka.sasl.mechanism == "AWS_MSK_IAM", "AWS_MSK_IAM", "msk", "aws_msk_iam_sasl_signer"),
    ]
    for is_used, setting, extra, module in needs:
        if is_used and not find_spec(module):
            return f"{setting} needs the `{extra}` extra. {install_hint(extra)}"
    return None
