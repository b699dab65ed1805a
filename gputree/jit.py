"""How functions are compiled and cached. The compiler's flags are set here and nowhere else."""

import functools
import gc
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from gputree.linking import LinkOnly
from gputree.progress import is_terminal

# Compiled code allocates nothing, so it needs no reference counts (`_nrt`). They would cost an
# atomic operation for each array passed to each call. `fastmath` stays off: it changes results.
_FLAGS = {"_nrt": False, "no_rewrites": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINING = {"forceinline": True, "pipeline_class": LinkOnly, **_FLAGS}


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code on either device call `function`."""
    return register_jitable(**_INLINING)(function)


def _chosen_by_type[Function: Callable[..., Any]](
    function: Function, choose: Callable[[Any], Callable[..., Any]]
) -> Function:
    """Compiled calls of `function` run whatever `choose` gives for the first argument's type."""
    overload(function, jit_options=_INLINING, strict=False)(lambda *types: choose(types[0]))
    return function


def dispatched[Function: Callable[..., Any]](
    others: dict[type, Callable[..., Any]],
) -> Callable[[Function], Function]:
    """As `inlined`, with other versions for some NamedTuple classes as the first argument."""
    return lambda function: _chosen_by_type(
        function, lambda first: others.get(first.instance_class, function)
    )


def _extension[Function: Callable[..., Any]](
    function: Function, plain: Callable[..., Any]
) -> Function:
    def choose(first: Any) -> Callable[..., Any]:
        extras = first[-1] if "extras" in getattr(first, "fields", ()) else first
        return function if len(extras) else plain

    return _chosen_by_type(function, choose)


def extension[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inlined`, but when the first argument or its `extras` is `()`, a call is just False.

    So a plain fit neither runs nor compiles what only other settings need.
    """
    return _extension(function, lambda *_: False)


def adjustment[Function: Callable[..., Any]](function: Function) -> Function:
    """An `extension` whose plain call returns its last argument."""
    return _extension(function, lambda *arguments: arguments[-1])


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a CPU function that Python calls. It runs without the GIL."""
    # Left unset, `forceinline` would be inherited from a compiled caller.
    return cached(functools.partial(numba.njit, nogil=True, forceinline=False, **_FLAGS), function)


def cached(jit: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Apply `jit` with an on-disk cache that any change to the package's source invalidates."""
    # Numba names a cache file after the function, and watches only the function's own file.
    function.__qualname__ += f"_{source_checksum() ^ bool(numba.config.BOUNDSCHECK):08x}"
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # no writable folder: compile in every process
        return jit()(function)


@functools.cache
def source_checksum() -> int:
    checksum = 0
    for path in sorted(Path(__file__).parent.rglob("*.py"), key=Path.as_posix):
        checksum = zlib.crc32(path.read_bytes().replace(b"\r", b""), checksum)
    return checksum


@functools.cache
def announce_compiling() -> None:
    """Explain the wait, once, to someone at a terminal."""
    if is_terminal():
        print("gputree: compiling for this machine; later runs start at once.", file=sys.stderr)


class _CompileListener(event.Listener):
    """The compiler makes millions of objects, which are not worth searching for cycles."""

    def __init__(self) -> None:
        self._paused: list[bool] = []  # Numba's lock makes its compilations nest

    def on_start(self, started: event.Event) -> None:
        is_ours = str(started.data["dispatcher"].py_func.__module__).startswith("gputree.")
        self._paused.append(is_ours and gc.isenabled())
        if is_ours:
            gc.disable()
            announce_compiling()

    def on_end(self, _ended: event.Event) -> None:
        if self._paused and self._paused.pop():
            gc.enable()


event.register("numba:compile", _CompileListener())
