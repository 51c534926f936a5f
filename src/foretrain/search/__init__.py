"""Predicting the accuracy of architectures, and searching among them.

Importing this package makes `foretrain.search` name it rather than the function, so calling it searches too:
see `foretrain.search.searching.search`.
"""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    @property
    def __call__(self) -> Callable[..., Any]:
        return importlib.import_module("foretrain.search.searching").search


sys.modules[__name__].__class__ = _CallablePackage
