"""Faster ways to do an operator's work than its manifest's lines of PyTorch, which have to serve every case.

They call the vendors' fused kernels, with what a real caller would do beforehand (a forward pass, a repacking of
weights) left out of the time. Each serves the workloads alone, on a GPU, and is timed but not checked.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from attentions import BACKENDS, sdpa
from operator_calls import OperatorCall

Case = SimpleNamespace  # an operator's tensors, sizes, scalars and options, by name
Call = Callable[[], object]
aten = torch.ops.aten


def gradients(result: torch.Tensor, leaves: list[torch.Tensor], grad: torch.Tensor) -> Call:
    return partial(torch.autograd.grad, result, leaves, grad, retain_graph=True)


def leaves_of(*tensors: torch.Tensor) -> list[torch.Tensor]:
    return [tensor.detach().requires_grad_() for tensor in tensors]


def attention(backend: str, c: Case) -> Call | None:
    causal = bool(c.CAUSAL) and c.S > 1
    return None if c.WINDOW else partial(sdpa, backend, c.Q, c.K, c.V, is_causal=causal, enable_gqa=True)


def window(c: Case) -> Call | None:
    """It has no sinks, so it does a little less."""
    by_token = [tensor.transpose(1, 2) for tensor in (c.Q, c.K, c.V)]
    sides = {"window_size_left": c.WINDOW - 1, "window_size_right": 0}
    arguments = (*by_token, None, None, c.S, c.L, 0, True, False)
    return partial(aten._flash_attention_forward, *arguments, **sides) if c.WINDOW else None


def attention_backward(backend: str, c: Case) -> Call:
    leaves = leaves_of(c.Q, c.K, c.V)
    return gradients(sdpa(backend, *leaves, is_causal=bool(c.CAUSAL), enable_gqa=True), leaves, c.dO)


def packed(c: Case, *tensors: torch.Tensor) -> Call:
    longest = [int(starts.diff().max()) for starts in (c.QueryStarts, c.KeyStarts)]
    arguments = (*(tensors or (c.Q, c.K, c.V)), c.QueryStarts, c.KeyStarts, *longest, 0, bool(c.CAUSAL), False)
    return lambda: aten._flash_attention_forward(*arguments)[0]


def packed_backward(c: Case) -> Call:
    leaves = leaves_of(c.Q, c.K, c.V)
    return gradients(packed(c, *leaves)(), leaves, c.dO)


def unpaged(backend: str, c: Case) -> Call:
    """PyTorch has no paged attention, so the keys are put in one piece beforehand."""
    k, v = (cache[c.Table.long()].flatten(1, 2).transpose(1, 2).contiguous() for cache in (c.K, c.V))
    return partial(sdpa, backend, c.Q[:, :, None], k, v, enable_gqa=True)


def gate_up(c: Case, tokens: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    x = c.X[tokens]
    return F.silu(torch._grouped_mm(x, c.Gate.mT, offs=ends)) * torch._grouped_mm(x, c.Up.mT, offs=ends)


def experts(c: Case) -> Call:
    """A whole layer's routing is done beforehand, so it does a little less."""
    weights, ids = (c.Weights, c.Ids) if hasattr(c, "Ids") else c.Logits.topk(c.TOP)

    def call() -> torch.Tensor:
        chosen, order = ids.flatten().sort()
        ends = torch.searchsorted(chosen, torch.arange(c.E, dtype=chosen.dtype), right=True, out_int32=True)
        rows = torch._grouped_mm(gate_up(c, order // ids.shape[1], ends), c.Down.mT, offs=ends)
        return torch.bmm(weights[:, None].to(rows.dtype), rows[order.argsort()].view(*ids.shape, -1))

    return call


def tinygemm(c: Case) -> Call | None:
    """It is made for few rows, and takes only bf16."""
    weights, a = torch._convert_weight_to_int4pack(c.W, 8), c.A.bfloat16()
    scales = torch.stack([c.Scale, c.Scale], 2).bfloat16()
    return partial(torch._weight_int4pack_mm, a, weights, c.GROUP, scales) if c.M <= 64 else None


def convolution(c: Case) -> Call | None:
    x, kernel = c.X.permute(0, 3, 1, 2), c.Filter.permute(0, 3, 1, 2)
    geometry = (c.STRIDE_H, c.STRIDE_W), (c.PAD_H, c.PAD_W), (c.DILATION_H, c.DILATION_W), 1
    return partial(torch.cudnn_convolution_relu, x, kernel, c.Bias, *geometry) if c.RELU else None


def layer_norm_backward(c: Case) -> Call | None:
    leaves = leaves_of(c.X, c.W, c.W)
    return gradients(F.layer_norm(leaves[0], (c.N,), *leaves[1:]), leaves, c.dY) if c.dSum is None else None


def rms_norm_backward(c: Case) -> Call | None:
    leaves = leaves_of(c.X, c.W)
    return gradients(F.rms_norm(leaves[0], (c.N,), leaves[1]), leaves, c.dY) if c.dSum is None else None


Rival = Callable[[Case], Call | None]  # gives None for a case that it does not serve
RIVALS: dict[str, dict[str, Rival]] = {
    "attention": {name: partial(attention, name) for name in BACKENDS} | {"flash2-window": window},
    "attention_backward": {name: partial(attention_backward, name) for name in BACKENDS},
    "attention_packed": {"flash2": packed},
    "attention_packed_backward": {"flash2": packed_backward},
    "attention_paged": {f"{name}-unpaged": partial(unpaged, name) for name in BACKENDS},
    "moe": {"grouped": experts},
    "moe_experts": {"grouped": experts},
    "moe_gate_up": {"grouped": lambda c: partial(gate_up, c, c.Tokens, c.Ends)},
    "linear_w4": {"tinygemm": tinygemm},
    "conv2d": {"cudnn-fused": convolution},
    "layer_norm_backward": {"fused": layer_norm_backward},
    "rms_norm_backward": {"fused": rms_norm_backward},
}


def rivals(call: OperatorCall, notes: list[str]) -> dict[str, Call]:
    """Those that serve this case and run. Each that fails leaves a note."""
    case, found = Case(**call.numbers | call.options | call.tensors), {}
    for label, make in RIVALS.get(call.operator.name, {}).items():
        try:
            if rival := make(case):
                rival()
                found[label] = rival
        except Exception as error:
            notes.append(f"{label} failed: {str(error).strip()[:80]}")
    return found
