"""A GPU for machines without one: it runs the real source of `gputree/kernels/`.

`install` puts stand-ins for `cupy`, `numba.cuda` and the driver where imports will find them. They
show that kernels are logically right. They cannot show that they are free of races, or fast.
"""

import sys
from types import ModuleType, SimpleNamespace

import numba


def install():
    from tests.emulator import arrays, driver, language

    sys.modules["cupy"] = arrays.cupy
    sys.modules["numba.cuda"] = numba.cuda = language.cuda
    sys.modules["numba.cuda.np.arrayobj"] = ModuleType("arrayobj")
    sys.modules["cuda.bindings"] = SimpleNamespace(driver=driver)
