"""Attention in PyTorch and onnxruntime. A shape is BxHqxHkvxLqxLkxD."""

import torch
from onnx.helper import make_node
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from job import Job, Row, Run
from onnx_graph import MICROSOFT, runner

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def heads_last(tensor: Tensor) -> Tensor:
    """From [B, H, L, D] to [B, L, H * D], which the Microsoft operators take."""
    return tensor.transpose(1, 2).flatten(2)


def attention(row: Row, threads: int) -> Job:
    batch, heads, kv_heads, queries, keys, size = row.sizes
    causal = row.op.endswith("causal")
    grouped = heads != kv_heads
    q = torch.randn(batch, heads, queries, size).to(DTYPES[row.dtype])
    k, v = (torch.randn(batch, kv_heads, keys, size).to(q.dtype) for _ in range(2))

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=grouped)

    def flash(q: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return attend(q, k, v)

    def folded() -> Tensor:
        """A group's query heads as rows, so that K and V are read once."""
        return flash(q.view(batch, kv_heads, -1, size)).reshape(q.shape)

    def heads_first(run: Run) -> Run:
        return lambda: run().reshape(batch, queries, heads, size).transpose(0, 2, 1, 3)

    def standard() -> Run:
        node = make_node("Attention", ["q", "k", "v"], ["y"], is_causal=int(causal))
        return runner([node], {"q": q, "k": k, "v": v}, threads)

    def multi_head() -> Run:
        inputs = {"q": heads_last(q), "k": heads_last(k), "v": heads_last(v)}
        node = make_node(
            "MultiHeadAttention",
            list(inputs),
            ["y"],
            domain=MICROSOFT,
            num_heads=heads,
            unidirectional=int(causal),
        )
        return heads_first(runner([node], inputs, threads))

    def group_query() -> Run:
        """The cache is updated in place, as in generation."""
        inputs = {
            "q": heads_last(q),
            "k": heads_last(k[:, :, -queries:]),
            "v": heads_last(v[:, :, -queries:]),
            "past_k": k.clone(),
            "past_v": v.clone(),
            "lengths": torch.full((batch,), keys - 1, dtype=torch.int32),
            "total": torch.tensor([keys], dtype=torch.int32),
        }
        caches = {"present_k": "past_k", "present_v": "past_v"}
        node = make_node(
            "GroupQueryAttention",
            list(inputs),
            ["y", *caches],
            domain=MICROSOFT,
            num_heads=heads,
            kv_num_heads=kv_heads,
        )
        return heads_first(runner([node], inputs, threads, in_place=caches))

    options = {"op": "attention", "causal": "top-left" if causal else "none"}
    reference = attend(q.float(), k.float(), v.float())
    job = Job({"q": q, "k": k, "v": v}, options, reference, {"torch": lambda: lambda: flash(q)})
    if queries == 1 and grouped:
        job.peers["torch-folded"] = lambda: folded
    if row.dtype != "bf16":
        job.peers["ort-attention"] = standard
        if not grouped:
            job.peers["ort-mha"] = multi_head
        if causal or queries == 1:
            job.peers["ort-gqa"] = group_query
    return job
