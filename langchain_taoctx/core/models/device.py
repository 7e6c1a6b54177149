"""Choosing the device that the models run on."""

import importlib
import re
from typing import Any

from langchain_taoctx.core.arguments import wrong
from langchain_taoctx.core.errors import UsageError

_NAME = re.compile(r"auto|cpu|mps|(?:cuda|gpu|npu)(?::\d+)?")
_NEEDS = {  # in the order that `auto` prefers them
    "cuda": "an NVIDIA GPU, its driver and a CUDA build of PyTorch (pytorch.org/get-started)",
    "npu": "an Ascend NPU, the CANN toolkit and `pip install torch-npu`",
    "mps": "a Mac with Apple silicon and the arm64 build of PyTorch (`pip install torch`)",
}


def check_device(name: object) -> str:
    """`name` as PyTorch spells it. It loads PyTorch only to look for a named accelerator."""
    if not isinstance(name, str) or not _NAME.fullmatch(name.lower()):
        raise wrong("device", "auto, cpu, cuda[:n], gpu, mps or npu[:n]", name)
    name = name.lower().replace("gpu", "cuda")
    kind, _, number = name.partition(":")
    if kind in _NEEDS and int(number or 0) >= (present := _count(kind)):
        advice = f"Only {present} found" if present else f"Install what it needs: {_NEEDS[kind]}"
        raise UsageError(f"`device` {name!r} is not available. {advice}; or use device='auto'.")
    return name


def choose_device(name: str) -> str:
    """A checked device name, with `auto` replaced by the best one present."""
    return name if name != "auto" else next((kind for kind in _NEEDS if _count(kind)), "cpu")


def _count(kind: str) -> int:
    import torch

    if kind == "npu":
        try:
            importlib.import_module("torch_npu")  # registers `torch.npu`
        except ImportError:
            return 0
    backend: Any = getattr(torch, kind)
    return int(backend.device_count()) if backend.is_available() else 0
