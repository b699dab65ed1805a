"""A Numba pipeline for functions that only other compiled functions call.

Numba would optimize each one, with all that it calls, and make machine code that never runs: its
callers inline it. Leaving all that to the outermost caller halves the first compile.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unfinished(JITCodeLibrary):
    codegen = SimpleNamespace(set_env=lambda *_: None)  # there is no code to give an environment

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes, builder = self._codegen._function_pass_manager(opt=1)  # callers copy less then
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        """The outermost caller does."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, _name: str) -> int:
        return 0


class LinkOnly(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), "inlined")
        return super().define_pipelines()
