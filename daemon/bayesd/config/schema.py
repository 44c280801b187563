"""The config's sections and keys, with their defaults and the rules that tie them together."""

import re
from collections.abc import Collection
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, model_validator

from bayesd.config.security import Login, Sasl, Tls, is_loopback
from bayesd.errors import Misfit, UserError
from bayesd.features import AnyFeature
from bayesd.features.number import Number
from bayesd.features.times import TimeFormat, read_time
from bayesd.settings import Duration, Interval, ModelSettings, Section

MAX_FEATURES = 500
UNUSABLE_IN_PATH = re.compile(r'["\\\x00-\x1f]')


def _listed(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _topic_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,200}", name, re.ASCII) or name in (".", ".."):
        raise ValueError("expected up to 200 letters, digits, dots, dashes and underscores")
    return name


def _address(address: str) -> str:
    match = re.fullmatch(r"(\[[0-9a-fA-F:]+\]|[\w.-]*):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise ValueError("expected host:port, such as localhost:9092")
    return address


def read_position(value: object) -> object:
    if isinstance(value, str) and value.lower() in ("earliest", "latest"):
        return value.lower()
    try:
        if (seconds := 0.0 if value in (0, "0") else read_time(value)) >= 0:
            return seconds
    except Misfit:
        pass
    raise ValueError("expected earliest, latest, or a time such as 2026-05-01T12:00:00Z")


Position = Literal["earliest", "latest"] | float
TopicName = Annotated[str, AfterValidator(_topic_name)]
TopicNames = Annotated[list[TopicName], BeforeValidator(_listed)]
Address = Annotated[str, AfterValidator(_address)]
FieldPath = Annotated[str, Field(min_length=1)]
Probability = Annotated[float, Field(ge=0, le=1)]


def _switch(value: object) -> object:
    return {"true": {}, "false": None}.get(str(value).lower(), value)


def _installed(client: str) -> str:
    return ("librdkafka" if find_spec("confluent_kafka") else "kafka-python") if client == "auto" else client


class Kafka(Section):
    bootstrap_servers: Annotated[list[Address], BeforeValidator(_listed), Field(min_length=1)] = ["localhost:9092"]
    client: Annotated[Literal["auto", "kafka-python", "librdkafka"], AfterValidator(_installed)] = Field(
        default="auto", validate_default=True
    )
    guarantee: Literal["exactly_once", "at_least_once"] = "exactly_once"
    start: Annotated[Position, BeforeValidator(read_position)] = "earliest"
    session_timeout: Annotated[Duration, Field(ge=1, le=300)] = 10.0
    commit_interval: Annotated[Interval, Field(le=10)] = 0.1
    tls: Annotated[Tls | None, BeforeValidator(_switch)] = None
    sasl: Sasl | None = None
    client_id: str = Field(default="bayesd", pattern=r"^[ -~]{1,200}$")
    rack: str = Field(default="", pattern=r"^[ -~]{0,200}$")
    embedded: bool = False

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if self.sasl and self.sasl.mechanism == "AWS_MSK_IAM" and not self.tls:
            raise ValueError("AWS_MSK_IAM works only over TLS: add `tls: true`")
        return self

    @property
    def poll_interval(self) -> float:
        """How long a stuck member can hold up a rebalance. The clients need it to be no shorter than the session."""
        return max(60.0, self.session_timeout + 10)


class SchemaRegistry(Section):
    url: str = Field(pattern=r"^https?://[^@\s]+$")
    login: Login | None = None
    ca_file: FilePath | None = None


class Topics(Section):
    events: Annotated[TopicNames, Field(min_length=1)] | None = None
    training: TopicNames | None = None
    labels: TopicName | None = None
    predictions: TopicName | None = None
    dead_letters: TopicName | None = None


class Fields(Section):
    id: FieldPath = "id"
    label: FieldPath = "label"
    weight: str | None = None
    time: str | None = None
    time_format: TimeFormat | None = None
    root: str | None = None
    label_id: str | None = None
    tenant: FieldPath | None = None

    @property
    def are_changes(self) -> bool:
        """Whether the events are a table's rows, in Debezium's envelope."""
        return (self.root or "").rpartition(".")[2] == "after"


class Labels(Section):
    window: Duration
    default: str | None = Field(default=None, min_length=1)
    max_pending: int = Field(default=10_000_000, ge=1)


class Decision(Section):
    threshold: dict[str, Probability] = Field(default={}, max_length=1)
    costs: dict[str, dict[str, Annotated[float, Field(ge=0, le=1e30)]]] = {}
    min_probability: Probability = 0.0

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.threshold and self.costs:
            raise ValueError("threshold and costs each choose the label; keep one")
        return self


class Output(Section):
    explain: int = Field(default=0, ge=0, le=100)
    top: int = Field(default=10, ge=1)
    include: Annotated[list[FieldPath], BeforeValidator(_listed)] = []
    headers: Annotated[list[FieldPath], BeforeValidator(_listed)] = []


class Http(Section):
    listen: Address = "127.0.0.1:9464"


class Api(Section):
    listen: Address
    token_file: FilePath | None = None

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not self.token_file and not is_loopback(self.listen.rpartition(":")[0]):
            raise ValueError(f"token_file is required, since other machines can reach {self.listen}")
        return self


class TopicPlan(Section):
    """Every topic by its role, with the defaults filled in."""

    events: list[str]
    training: list[str]
    labels: list[str]
    predictions: str
    dead_letters: str
    model_log: str
    join: str
    marker: str

    @property
    def inputs(self) -> list[str]:
        return self.events + self.training + self.labels

    @property
    def consumed(self) -> list[str]:
        return self.inputs + [self.join] * len(self.labels)


class Config(Section):
    name: TopicName
    kafka: Kafka = Kafka()
    schema_registry: SchemaRegistry | None = None
    topics: Topics = Topics()
    fields: Fields = Fields()
    features: dict[FieldPath, AnyFeature] = Field(min_length=1, max_length=MAX_FEATURES)
    model: ModelSettings = ModelSettings()
    labels: Labels | None = None
    decision: Decision = Decision()
    output: Output = Output()
    http: Http = Http()
    api: Api | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, sections: Any) -> Any:
        return {key: value for key, value in sections.items() if value is not None or key not in cls.model_fields}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.topics.labels and not self.labels:
            raise ValueError("labels.window is required with topics.labels: add `labels: {window: 30d}`")
        plan = self.plan()
        topics = [*plan.inputs, plan.predictions, plan.dead_letters, plan.model_log, plan.join, plan.marker]
        if repeated := next((topic for topic in topics if topics.count(topic) > 1), None):
            raise ValueError(f"topics: {repeated} has two roles; give each its own topic")
        if self.fields.time_format and not self.fields.time:
            raise ValueError("fields.time_format is of fields.time, which isn't set")
        if self.fields.tenant == self.fields.label:
            raise ValueError("fields.tenant reads the label, which events to be predicted don't have")
        for name, path in self.feature_paths().items():
            if path == self.fields.label:
                raise ValueError(f"features.{name} reads the label, which events to be predicted don't have")
        for path in self.paths():
            if UNUSABLE_IN_PATH.search(path):
                raise ValueError(f"the field {path!r} can't be read: it has a quote, backslash or control character")
        return self

    @property
    def transactional(self) -> bool:
        """The join's records and its cursors must land together, whatever the guarantee for predictions."""
        return self.kafka.guarantee == "exactly_once" or self.labels is not None

    def check_tenants(self, names: Collection[str]) -> None:
        """Of a model. One that has no tenants has a single one with no name."""
        if names and ("" in names) == bool(self.fields.tenant):
            learned, change = ("without", "Take it out") if self.fields.tenant else ("with", "Set it")
            raise UserError(
                f"fields.tenant: the model was learned {learned} it. {change}, or learn a new model. A service gets "
                "one with a new `name`."
            )

    def feature_paths(self) -> dict[str, str]:
        return {name: feature.path or name for name, feature in self.features.items()}

    def number_paths(self) -> dict[str, Number]:
        paths = self.feature_paths()
        return {paths[name]: each for name, each in self.features.items() if isinstance(each, Number)}

    def time_fields(self) -> frozenset[str]:
        """The last key of each path that is read as a time."""
        paths = [path for name, path in self.feature_paths().items() if self.features[name].kind == "time"]
        return frozenset(path.rpartition(".")[2] for path in filter(None, [self.fields.time, *paths]))

    def paths(self) -> list[str]:
        """All that are read from an event."""
        named = [
            *self.fields.model_dump(exclude={"time_format"}).values(),
            *self.feature_paths().values(),
            *self.output.include,
        ]
        return list(dict.fromkeys(filter(None, named)))

    def plan(self) -> TopicPlan:
        topics = self.topics
        return TopicPlan(
            events=topics.events or [f"{self.name}.events"],
            training=[f"{self.name}.training"] if topics.training is None else topics.training,
            labels=[topics.labels or f"{self.name}.labels"] if self.labels else [],
            predictions=topics.predictions or f"{self.name}.predictions",
            dead_letters=topics.dead_letters or f"{self.name}.dead-letters",
            model_log=f"{self.name}.model-log",
            join=f"{self.name}.join",
            marker=f"{self.name}.marker",
        )

    def named_inputs(self) -> list[str]:
        """The inputs that the user chose, which must exist: creating one would hide a typo."""
        topics = self.topics
        return [*(topics.events or []), *(topics.training or []), *filter(None, [topics.labels])]
