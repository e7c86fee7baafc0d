"""Array types. A matrix of values is (patients, features): a level as its index, yes as 1, missing as NaN."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]
