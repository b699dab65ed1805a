"""Libraries that only some features need."""

import importlib
from types import ModuleType


def optional(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{error}. From gputree\'s folder, run pip install ".[{extra}]".'
        ) from None
