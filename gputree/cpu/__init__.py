"""The engine's stages on CPU threads. `kernels/` has the same stages under the same names."""
