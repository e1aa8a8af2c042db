"""This project's kernel as a PyTorch op. The file is the same for every kernel.

    op = torch_op.load()                 # for NPU tensors
    op = torch_op.load(host_model=True)  # for CPU tensors, with no NPU

Builds are cached by content in TILEPIPE_CACHE_DIR, by default ~/.cache/tilepipe.
"""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

PROJECT = Path(__file__).resolve().parent


def load(*, host_model: bool = False) -> Any:
    """Builds the project as it now stands, and returns `torch.ops.tilepipe.NAME`.

    For an NPU it needs CANN and torch_npu; that route is untested on hardware. For the
    host model it needs the `tilepipe` command on the path. Both need a C++ compiler.
    """
    name = json.loads((PROJECT / "tilepipe.json").read_text("utf-8"))["name"]
    library = os.path.realpath(build(host_model=host_model))
    if library not in torch.ops.loaded_libraries:
        # Registering an op twice would abort the process.
        if hasattr(torch.ops.tilepipe, name):
            raise RuntimeError(
                f"torch.ops.tilepipe.{name} is loaded already, from another build: "
                "start a new process, or emit this project with another --name"
            )
        torch.ops.load_library(library)
    return getattr(torch.ops.tilepipe, name)


def build(*, host_model: bool = False) -> Path:
    """The shared library that registers the op for `torch.ops.load_library`."""
    headers, kernel = _host_model_kernel() if host_model else _npu_kernel()
    compiler = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        "-std=c++20" if torch.__version__ >= "2.10" else "-std=c++17",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *["-O1", "-fPIC", "-fvisibility=hidden", *headers],
        *(f"-I{folder}" for folder in cpp_extension.include_paths()),
    ]
    # Only this file includes PyTorch, which is slow, and all projects share its build.
    binding = _cached(
        [*compiler, "-c", "torch_op.cxx"],
        ["torch_op.cxx", "torch_host_model.h", "host.h"],
        "torch_op.o",
    )
    sources = ["boxed.cpp", "torch_schema.cxx"]
    libraries = kernel + _link_to(cpp_extension.library_paths()[0], "torch_cpu", "c10")
    command = [*compiler, "-shared", *sources, str(binding), *libraries]
    return _cached(command, sources, "libtorch_op.so")


def _host_model_kernel() -> tuple[list[str], list[str]]:
    """The arguments that find ACL's headers, and those that link the kernel."""
    command = ["tilepipe", "simulate", "host.asc", "--print-flags"]
    include, *objects = _run(command).splitlines()
    return ["-DTILEPIPE_HOST_MODEL", include], objects


def _npu_kernel() -> tuple[list[str], list[str]]:
    """Like `_host_model_kernel`."""
    if "ASCEND_HOME_PATH" not in os.environ:
        raise RuntimeError(
            "CANN was not found: source its set_env.sh, or use load(host_model=True)"
        )
    import torch_npu

    cann = Path(os.environ["ASCEND_HOME_PATH"]).resolve()
    root = Path(torch_npu.__file__).parent
    bisheng = shutil.which("bisheng") or str(cann / "bin/bisheng")
    flags = ["--npu-arch=dav-2201", "-std=c++17", "-O2", "-shared", "-fPIC"]
    sources = [p.name for p in PROJECT.iterdir() if p.suffix in (".asc", ".h", ".inc")]
    kernel = _cached([bisheng, *flags, "host.asc"], sources, "libkernel.so")
    libraries = _link_to(root / "lib", "torch_npu") + _link_to(
        cann / "lib64", "ascendcl"
    )
    return [f"-I{cann / 'include'}", f"-I{root / 'include'}"], [str(kernel), *libraries]


def _link_to(folder: Path | str, *names: str) -> list[str]:
    return [f"-L{folder}", f"-Wl,-rpath,{folder}", *(f"-l{name}" for name in names)]


def _cached(command: list[str], sources: Iterable[str], name: str) -> Path:
    """The file `name` that `command` makes of `sources`. It appears whole or not at all."""
    texts = [(PROJECT / source).read_bytes() for source in sorted(sources)]
    npu_version = getattr(sys.modules.get("torch_npu"), "__version__", None)
    versions = [_run([command[0], "--version"]), torch.__version__, npu_version]
    inputs = repr([command, texts, versions])
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache = Path(os.environ.get("TILEPIPE_CACHE_DIR") or Path(caches, "tilepipe"))
    path = (
        cache.resolve() / "torch" / hashlib.sha256(inputs.encode()).hexdigest() / name
    )
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            _run([*command, "-o", f"{scratch}/{name}"])
            os.replace(f"{scratch}/{name}", path)
    return path


def _run(command: list[str]) -> str:
    if shutil.which(command[0]) is None:
        raise RuntimeError(f"`{command[0]}` is needed, and is not on the path")
    done = subprocess.run(
        command, cwd=PROJECT, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"`{shlex.join(command)}` failed:\n{done.stderr}")
    return done.stdout
