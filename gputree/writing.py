"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """A new file, which takes the place of any at `path` once it is complete and on the disk."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe, or a folder to complain of
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to write {target.name} in.")
    draft = target.with_name(f".gputree-{secrets.token_hex(6)}.partial")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    for own in filter(None, inputs):
        both_exist = output and output.exists() and own.exists()
        if output and (output.samefile(own) if both_exist else output.resolve() == own.resolve()):
            raise ValueError(f"Writing {output} would overwrite {own}. Choose another name.")
        if output and own.is_dir() and output.resolve().is_relative_to(own.resolve()):
            raise ValueError(f"{output} would lie among the table's files. Choose another folder.")


def deliver(text: str, out_file: Any) -> str | None:
    """Return the text, or write it to a path or an open file."""
    if out_file is None:
        return text
    if hasattr(out_file, "write"):
        out_file.write(text)
    else:
        with replacing(out_file) as file:
            file.write(text.encode())
    return None
