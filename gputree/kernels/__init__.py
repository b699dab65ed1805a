"""The engine's stages as CUDA kernels. `cpu/` has the same stages under the same names."""
