"""The `gputree` command. Only the chosen one's module is imported, so that help comes at once."""

import gc
import importlib
import os
import sys
import warnings

from gputree.cli.arguments import parser


def note(message: object, *_where: object) -> None:
    print(f"gputree: {' '.join(str(message).split())}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    options = parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = note  # type: ignore[assignment]
            importlib.import_module(f"gputree.cli.{options.command}").run(options)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (
        OSError,
        ValueError,
        TypeError,
        LookupError,
        ImportError,
        MemoryError,
        RuntimeError,
    ) as error:
        sys.exit(f"gputree: {' '.join(str(error).splitlines())}")
    except KeyboardInterrupt:
        sys.exit(130)


def whole_process() -> None:
    """The imports make a million objects, which are not worth searching for cycles, or at exit."""
    gc.set_threshold(200_000, 50, 50)
    main()
    gc.freeze()
