"""The file around a model's state: a prefix, a JSON header, the arrays' bytes and a checksum."""

import json
import os
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gputree.estimators.parameters import check_parameters
from gputree.export.view import check_model
from gputree.storage.checks import check_loaded
from gputree.storage.states import Decoder, Encoder
from gputree.tree import FORMAT, refuse_newer
from gputree.writing import replacing

_MAGIC = b"gputree\0"
_PREFIX = struct.Struct("<8sQQ")  # the magic, the format, and the header's length
_CHECKSUM = struct.Struct("<I")


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a fitted model. If that fails, any file at `path` is left as it was."""
    check_model(model)
    check_parameters(model, model._own_checks)  # as `load` will
    encoder = Encoder()
    header = json.dumps(encoder.model(model), separators=(",", ":"), allow_nan=False).encode()
    header += b" " * (-len(header) % 8)
    with replacing(path) as file:
        checksum = 0
        for part in (_PREFIX.pack(_MAGIC, FORMAT, len(header)), header, *encoder.parts):
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(_CHECKSUM.pack(checksum))


def load(path: str | os.PathLike) -> Any:
    """Read a model that `save` wrote. Nothing in the file is run."""
    with Path(path).open("rb") as file:
        prefix = file.read(_PREFIX.size)
        if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
            raise ValueError(f"{path} is not a file that gputree.save wrote.")
        _, version, length = _PREFIX.unpack(prefix)
        refuse_newer({"format": version})
        content = np.fromfile(file, np.uint8)
    body, stored = content[: -_CHECKSUM.size], content[-_CHECKSUM.size :].tobytes()
    if stored != _CHECKSUM.pack(zlib.crc32(body.data, zlib.crc32(prefix))):
        raise ValueError(f"{path} is cut short or damaged: its checksum does not match.")
    try:
        model = Decoder(body[length:]).value(json.loads(body[:length].tobytes()))
        check_loaded(model)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{path} does not hold a sound model: {error}") from None
    return model
