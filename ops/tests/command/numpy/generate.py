"""Writes the files in this folder, as NumPy users save them. Needs numpy and ml_dtypes."""

from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parent


def write_arrays() -> None:
    """One array in every layout and type. The tests know its values."""
    x = (np.arange(24, dtype=np.float32) / 2 - 3).reshape(2, 3, 4)
    arrays = {
        "c_order": x,
        "fortran_order": np.asfortranarray(x),
        "big_endian": x.astype(">f4"),
        "float16": x.astype(np.float16),
        "bfloat16": x.astype(ml_dtypes.bfloat16),
        "float64": x.astype(np.float64),
        "complex": x.astype(np.complex64),
        "records": np.zeros(2, dtype=[("a", "f4"), ("b", "i4")]),
        "objects": np.array([None, "text"], dtype=object),
        "scalar": np.float32(2.5),
        "vector": x.ravel(),
        "empty": np.zeros((0, 64), dtype=np.float32),
    }
    for name, array in arrays.items():
        np.save(FOLDER / f"{name}.npy", array)
    with (FOLDER / "version_3.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version=(3, 0))
    np.savez(FOLDER / "misspelt.npz", x=x, op="softmax", axsi=0)


def write_attention() -> None:
    """A whole case, with int64 lengths, a bool mask, and options as strings and numbers."""
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 1, 4, 3)).astype(np.float32)
    lengths, mask = np.array([4, 3]), np.array([True, True, False, True])
    key = np.arange(4)
    position = key[:, None] + lengths[:, None, None, None] - 4
    visible = mask & (key <= position) & (key >= position - 2)
    weights = np.exp(0.25 * q.astype(np.float64) @ k.swapaxes(2, 3)) * visible
    out = weights @ v / np.maximum(weights.sum(3, keepdims=True), 1e-300)
    case = {
        "q": np.asfortranarray(q),
        "k": k,
        "v": v,
        "kv_lens": lengths,
        "mask": mask,
        "expected.out": out,
        "op": "attention",
        "causal": "Bottom_Right",
        "scale": 0.25,
        "window": (2, -1),
    }
    np.savez(FOLDER / "attention.npz", **case)
    np.savez_compressed(FOLDER / "compressed.npz", **case)


if __name__ == "__main__":
    write_arrays()
    write_attention()
