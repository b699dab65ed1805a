"""A GPU for machines without one: it runs the real source of `gputree/kernels/`.

`install` puts stand-ins for `cupy` and `numba.cuda` where imports will find them. They show that
kernels are logically right. They cannot show that they are free of races, or fast.
"""

import sys
from types import ModuleType

import numba


def install():
    from tests.emulator import arrays, language

    sys.modules["cupy"] = arrays.cupy
    sys.modules["numba.cuda"] = numba.cuda = language.cuda
    for name in ("numba.cuda.np.arrayobj", "numba.cuda.core.config"):
        sys.modules[name] = ModuleType(name)
