"""Type aliases, and what counts as a tie."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: Whatever a user passes as ``X``: a list, an array, a DataFrame, a sparse matrix.
TableLike: TypeAlias = Any
#: Validated rows: a C-ordered array or a CSR array, of float32 or float64.
Rows: TypeAlias = Any

#: Distances or scores that agree to this relative precision tie.
TIE = 1e-9
