"""Read an ``.npz`` file without trusting what it says of its own size."""

import io
import math
import zipfile

import numpy as np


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
