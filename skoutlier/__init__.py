"""Fast, exact and explainable outlier detection with scikit-learn's API."""

from importlib.util import find_spec as _find_spec

from lazy_loader import attach_stub as _attach_stub

__version__ = "0.3.0"

# The names in __init__.pyi load on first use, so a program pays only for what it calls.
__getattr__, __dir__, _names = _attach_stub(__name__, __file__)
# "import *" leaves out the submodules, some of which need optional packages.
__all__ = [name for name in _names if not _find_spec(f"{__name__}.{name}")]
