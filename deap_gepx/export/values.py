"""Plain Python and NumPy values as strict JSON, exactly and with nothing executed on reading."""

import array
import contextlib
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def encode(value: Any) -> Any:
    """Return `value` in JSON's terms. Whatever JSON lacks is an object with one tag."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiubU":
        tag = "ndarray" if isinstance(value, np.ndarray) else "scalar"
        return {tag: [value.dtype.str, list(value.shape), encode(value.ravel().tolist())]}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"float": repr(float(value))}
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, array.array):
        return {"array": [value.typecode, encode(value.tolist())]}
    if type(value) in _CONTAINERS.values():
        return {type(value).__name__: [encode(item) for item in value]}
    raise TypeError(
        f"a {type(value).__name__} cannot be saved without pickle; "
        "use numbers, text, lists, tuples, sets, dicts or arrays"
    )


def decode(data: Any) -> Any:
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    if tag == "float":
        return float(content)
    if tag == "dict":
        return {decode(key): decode(item) for key, item in content}
    if tag == "array":
        return array.array(content[0], decode(content[1]))
    if tag in ("ndarray", "scalar"):
        dtype = np.dtype(content[0])
        if dtype.kind not in "fiubU" or dtype.itemsize > 1 << 16:
            raise ValueError(f"unexpected dtype {dtype}")
        values = np.array(decode(content[2]), dtype).reshape(content[1])
        return values if tag == "ndarray" else values[()]
    return _CONTAINERS[tag](decode(content))


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on the disk."""
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
        with open(Path(folder, target.name), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, target)
