"""Plain Python and NumPy values as strict JSON or ``.npz``, exactly. Reading executes nothing."""

import array
import contextlib
import functools
import io
import math
import os
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

# What `json` writes and reads.
Json = Any

_CONTAINERS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_ARRAY_OBJECT = 128  # bytes


def encode(value: Any) -> Json:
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


def decode(data: Json) -> Any:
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
        dtype, items = np.dtype(content[0]), [decode(item) for item in content[2]]
        # Nested items would be more than `array_bytes` has counted.
        if dtype.kind not in "fiubU" or not {*map(type, items)} <= {bool, int, float, str}:
            raise ValueError(f"an array of {dtype} is not a flat list of numbers or text")
        values = np.array(items, dtype).reshape(content[1])
        return values if tag == "ndarray" else values[()]
    return _CONTAINERS[tag](decode(content))


def array_bytes(data: dict[str, Json]) -> int:
    """Return the memory that decoding one JSON object as an array can take, or 0 for any other."""
    content = data.get("ndarray", data.get("scalar"))
    if content is None:
        return 0
    dtype, shape, items = content
    if not items:  # it can still have any number of empty rows, each an object once it is listed
        return _ARRAY_OBJECT * math.prod(max(length, 1) for length in map(int, shape))
    # Text of no stated width takes that of its longest item.
    return len(items) * (np.dtype(dtype).itemsize or 4 * max(len(str(item)) for item in items))


def read_arrays(content: bytes) -> dict[str, np.ndarray]:
    """Return the arrays that `numpy.savez` stored. They take no more memory than the file does."""
    if not zipfile.is_zipfile(file := io.BytesIO(content)):
        raise ValueError("it is not a whole zip file")
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it is compressed, which a checkpoint never is")
        if sum(max(member.file_size, member.compress_size) for member in members) > len(content):
            raise ValueError("its parts claim to be larger than the whole")
        return {each.filename.removesuffix(".npy"): _array(archive.read(each)) for each in members}


def _array(content: bytes) -> np.ndarray:
    file = io.BytesIO(content)
    if np.lib.format.read_magic(file) != (1, 0):
        raise ValueError("an array has an unexpected header")
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "fiu" or math.prod(shape) * dtype.itemsize != len(content) - file.tell():
        raise ValueError(f"an array is not the {dtype} of shape {shape} that its header claims")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


@contextlib.contextmanager
def _only_saver(folder: Path) -> Iterator[None]:
    """Wait for other savers in a folder, where it can be locked. A killed one holds no lock."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Closing would not release it while a process forked meanwhile has a copy.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield


def _copy_access(old: os.stat_result, path: Path) -> None:
    for owners in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(AttributeError, OSError):  # not on Windows, nor for every user
            os.chown(path, *owners)
    with contextlib.suppress(OSError):  # some file systems have no modes
        path.chmod(stat.S_IMODE(old.st_mode))


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file that takes the place and mode of `path` once it is whole and on the disk."""
    target = Path(path).resolve()
    # The name is fixed, so that each save clears away what a killed one left.
    draft = target.with_name(f".{target.name}.saving")
    with _only_saver(target.parent):
        old = target.stat() if target.exists() else None
        opener = functools.partial(os.open, mode=old.st_mode & 0o600 if old else 0o666)
        draft.unlink(missing_ok=True)
        try:
            with open(draft, "xb", opener=opener) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
                # A lock does not reach other hosts, whose draft may be only half written.
                if not os.path.samestat(os.fstat(file.fileno()), draft.stat()):
                    raise OSError(f"another process is saving {target}; give each its own path")
            if old:
                _copy_access(old, draft)
            os.replace(draft, target)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
