"""Files that bayesd writes, and model files."""

import os
import secrets
import shutil
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from bayesd.config.load import validate_config
from bayesd.config.schema import Config
from bayesd.errors import UserError
from bayesd.formats import codec, models
from bayesd.formats.formats_1_and_2 import EarlyDelta
from bayesd.formats.models import StoredModel
from bayesd.model.erasure import Erasure, Erasures
from bayesd.model.lineage import Lineage
from bayesd.model.model import Model

MAGIC = b"bayesd model\n"
SAVED_SECTIONS = {"name", "fields", "features", "model", "labels", "decision", "output"}  # no address and no secret


class Position(Struct, array_like=True):
    """How far an input topic had been learned."""

    topic_id: str
    offsets: dict[int, int]  # by partition


class Origin(Struct, array_like=True):
    """Which version of which model log a file was exported from. Importing it there again is a rollback."""

    topic_id: str
    version: int
    lineage: Lineage


class ModelFile(Struct, omit_defaults=True):
    """Format 1 is the model alone."""

    model: StoredModel
    sections: dict[str, Any] | None = None
    positions: dict[str, Position] = {}
    origin: Origin | None = None
    erasures: list[Erasure] = []  # that the model has been through
    format: int = codec.FORMAT  # which the file's first bytes give

    def open(self, name: str) -> Model:
        try:
            model = Model(models.checked(models.unpack(self.model, self.format)))
        except codec.Damaged as error:
            raise UserError(f"{name} is damaged: {error}") from None
        model.erasures = Erasures([structs.replace(erasure, generation=0) for erasure in self.erasures])
        return model

    def config(self, name: str) -> Config:
        if self.sections is None:
            raise UserError(f"{name} was saved without its config. Give the config that it was learned with.")
        try:
            return validate_config(self.sections)
        except UserError as error:
            raise UserError(f"{name} holds a config that can't be used: {error}") from None


def encode_model(
    model: Model, config: Config, positions: dict[str, Position] | None = None, origin: Origin | None = None
) -> bytes:
    sections = config.model_dump(mode="json", include=SAVED_SECTIONS)
    file = ModelFile(models.pack(model.export()), sections, positions or {}, origin, model.erasures.all)
    return MAGIC + bytes([codec.FORMAT]) + codec.encode(file)


def decode_model(data: bytes, name: str) -> ModelFile:
    if not data.startswith(MAGIC) or data == MAGIC:
        raise UserError(f"{name} isn't a model. `bayesd model export` and `bayesd evaluate --save` write them.")
    stored_format = data[len(MAGIC)]
    body = data[len(MAGIC) + 1 :]
    codec.check_format(stored_format, name)
    try:
        file = ModelFile(codec.decode(body, EarlyDelta)) if stored_format == 1 else codec.decode(body, ModelFile)
    except codec.Damaged as error:
        raise UserError(f"{name} is damaged: {error}") from None
    file.format = stored_format
    return file


def read_model(path: Path) -> ModelFile:
    try:
        return decode_model(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def write_file(path: Path, data: bytes) -> None:
    """Whole or not at all, so that a failure never ruins the file that was there."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device can't be replaced
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise UserError(f"can't write {path}: {error.strerror}") from None


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".bayesd-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
