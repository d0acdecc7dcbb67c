"""The products and row kernels among the fixed workloads, and the table of all of them."""

import math
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module

import torch
import torch.nn.functional as F
from attentions import attention, backward, biased, capped, decode, packed, paged, window
from libtilec import Packed
from workload import BF16, EXAMPLES, FP8, Peer, Workload, randn


def triton_peer(name: str, *arguments: object) -> Peer:
    make = cache(lambda: getattr(import_module("triton_peers"), name)(*arguments))
    return Peer(lambda: make()(), uses_triton=True)


def gemm(m: int, n: int, k: int) -> Workload:
    a, b, c = randn(m, k), randn(n, k), torch.empty(m, n, dtype=BF16)
    peers = {"cublas": Peer(lambda: a @ b.T)}
    for bm, bn, stages, warps in ((128, 256, 3, 8), (128, 128, 4, 4), (64, 64, 6, 4)):
        peers[f"triton{bm}x{bn}"] = triton_peer("gemm", a, b, c, bm, bn, stages, warps)
    tensors = {"A": a, "B": b, "C": c}
    return Workload(EXAMPLES / "gemm.tile", tensors, lambda: a.float() @ b.float().T, peers, flops=2 * m * n * k)


def bias_relu(m: int, n: int, k: int) -> Workload:
    """The peer is the plain product, with no bias and no ReLU."""
    a, b = randn(m, k, dtype=torch.float16), randn(k, n, dtype=torch.float16)
    bias = randn(n, dtype=torch.float16) * 16
    return Workload(
        EXAMPLES / "gemm_bias_relu.tile",
        {"A": a, "B": b, "Bias": bias, "C": torch.empty(m, n, dtype=torch.float16)},
        lambda: (a.float() @ b.float() + bias.float()).relu(),
        {"cublas": Peer(lambda: a @ b, same_result=False)},
        tolerance=2**-9,
        flops=2 * m * n * k,
    )


def gated_mlp(m: int, n: int, k: int) -> Workload:
    """The limit is cuBLAS on both weights stacked: the two products, with nothing done to them."""
    x, both = randn(m, k), (torch.randn(2 * n, k) / math.sqrt(k)).to(BF16)
    gate, up = both[:n], both[n:]
    return Workload(
        EXAMPLES / "gated_mlp.tile",
        {"X": x, "Wg": gate, "Wu": up, "Y": torch.empty(m, n, dtype=BF16)},
        lambda: F.silu(x.float() @ gate.float().T) * (x.float() @ up.float().T),
        {
            "torch": Peer(lambda: F.silu(x @ gate.T) * (x @ up.T)),
            "cublas-products": Peer(lambda: x @ both.T, same_result=False, is_limit=True),
        },
        tolerance=2**-6,
        flops=4 * m * n * k,
    )


def split_k(m: int, n: int, k: int) -> Workload:
    """The program's result is f32, and the peer's bf16."""
    a, b = randn(m, k), randn(n, k)
    return Workload(
        EXAMPLES / "gemm_split_k.tile",
        {"A": a, "B": b, "C": torch.empty(m, n)},
        lambda: a.float() @ b.float().T,
        {"cublas": Peer(lambda: a @ b.T)},
        bytes=2 * (m * k + n * k) + 4 * m * n,
    )


def spread(scales: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    return scales.repeat_interleave(rows, 0).repeat_interleave(columns, 1)


def fp8(m: int, n: int, k: int) -> Workload:
    """f32 scales: one for each 1x128 of A, and one for each 128x128 of B."""
    a, b = randn(m, k, dtype=FP8), randn(n, k, dtype=FP8)
    sa, sb = torch.rand(k // 128, m).T + 0.5, torch.rand(n // 128, k // 128) + 0.5
    return Workload(
        EXAMPLES / "gemm_fp8_blockscaled.tile",
        {"A": a, "SA": sa, "B": b, "SB": sb, "C": torch.empty(m, n, dtype=BF16)},
        lambda: (a.float() * spread(sa, 1, 128)) @ (b.float() * spread(sb, 128, 128)).T,
        {"cublaslt": Peer(lambda: torch._scaled_mm(a, b.T, sa, sb.T, out_dtype=BF16))},
        flops=2 * m * n * k,
    )


MICROSCALED = {"mxfp8": ("e4m3", "e8m0", 32), "mxfp4": ("e2m1", "e8m0", 32), "nvfp4": ("e2m1", "e4m3", 16)}


def microscaled(kind: str, rows: int, k: int) -> tuple[torch.Tensor | Packed, Packed, torch.Tensor]:
    """Random elements, a scale for each group, and the values that they stand for."""
    element, scale, group = MICROSCALED[kind]
    low, high = (125, 130) if scale == "e8m0" else (40, 73)
    codes = torch.randint(low, high, (rows, k // group), dtype=torch.uint8)
    if element == "e4m3":
        stored = randn(rows, k, dtype=FP8)
        values = stored.float()
    else:
        pairs = torch.randint(0, 256, (rows, k // 2), dtype=torch.uint8)
        sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        values = torch.cat([sizes, -sizes])[torch.stack([pairs & 15, pairs >> 4], 2).long()].view(rows, k)
        stored = Packed(pairs, element, (rows, k))
    scales = torch.exp2(codes.float() - 127) if scale == "e8m0" else codes.view(FP8).float()
    return stored, Packed(codes, scale, codes.shape), values * spread(scales, 1, group)


def mx(kind: str, m: int, n: int, k: int) -> Workload:
    """The peer multiplies the same values, already decoded to bf16."""
    (a, sa, x), (b, sb, y) = microscaled(kind, m, k), microscaled(kind, n, k)
    x16, y16 = x.to(BF16), y.to(BF16)
    return Workload(
        EXAMPLES / "gemm_mx.tile",
        {"A": a, "SA": sa, "B": b, "SB": sb, "C": torch.empty(m, n, dtype=BF16)},
        lambda: x @ y.T,
        {"cublas-bf16": Peer(lambda: x16 @ y16.T)},
        flops=2 * m * n * k,
        defines=dict(zip(("T", "Scale", "GROUP"), map(str, MICROSCALED[kind]), strict=True)),
    )


def w4(m: int, n: int, k: int, order: str) -> Workload:
    """4-bit weights, with a zero point and a scale for each 128. The second peer has them decoded to bf16."""
    a, pairs = randn(m, k), torch.randint(0, 256, (n, k // 2), dtype=torch.uint8)
    zero, scale = torch.randint(6, 10, (k // 128, n), dtype=torch.uint8), (torch.rand(k // 128, n) + 0.5).to(BF16)
    codes = torch.stack([pairs & 15, pairs >> 4], 2).view(n, k // 128, 128)
    dense = ((codes.to(BF16) - zero.T[:, :, None]) * scale.T[:, :, None]).view(n, k)
    # PyTorch has the first of a pair in the high bits, and computes (code - 8) * scale + offset.
    repacked = cache(lambda: torch._convert_weight_to_int4pack(pairs << 4 | pairs >> 4, 8))
    offsets = torch.stack([scale, (8 - zero.to(BF16)) * scale], 2)
    is_plain = order == "plain"
    ours = codes if is_plain else codes.view(n, -1, 4, 4, 4, 2).permute(0, 1, 4, 2, 5, 3)  # as repack_w4.tile does
    ours = ours.reshape(n, k)
    weights = {
        "W": Packed(ours[:, ::2] | ours[:, 1::2] << 4, "u4", (n, k)),
        "Zero": Packed(zero[:, ::2] | zero[:, 1::2] << 4, "u4", zero.shape),
        "Scale": scale,
    }
    return Workload(
        EXAMPLES / ("gemm_w4.tile" if is_plain else "clusters/gemm_w4.tile"),
        {"A": a, **weights, "C": torch.empty(m, n, dtype=BF16)},
        lambda: a.float() @ dense.float().T,
        {
            "tinygemm": Peer(lambda: torch._weight_int4pack_mm(a, repacked(), 128, offsets)),
            "cublas-bf16": Peer(lambda: a @ dense.T),
        },
        tolerance=2**-6,
        bytes=pairs.numel() + zero.numel() // 2 + 2 * scale.numel(),
        defines={} if is_plain else {"REPACKED": "true"},
    )


def grouped(groups: int, rows: int, n: int, k: int, sizes: str) -> Workload:
    """Groups have `rows` rows each if they are even, and that many on average if not."""
    a, b = randn(groups * rows, k), torch.randn(groups, n, k, dtype=BF16)
    ends = torch.arange(1, groups + 1, dtype=torch.int32) * rows
    if sizes != "even":
        ends[:-1] += torch.randint(-rows // 2, rows // 2, (groups - 1,), dtype=torch.int32)
    parts = a.tensor_split(ends[:-1].tolist())
    return Workload(
        EXAMPLES / "gemm_grouped.tile",
        {"A": a, "B": b, "Ends": ends, "C": torch.empty(groups * rows, n, dtype=BF16)},
        lambda: torch.cat([part.float() @ weights.float().T for part, weights in zip(parts, b, strict=True)]),
        {"cutlass": Peer(lambda: torch._grouped_mm(a, b.transpose(1, 2), offs=ends))},
        flops=2 * groups * rows * n * k,
    )


def row_peers(eager: Callable[..., torch.Tensor], x: torch.Tensor, *others: torch.Tensor) -> dict[str, Peer]:
    compiled = cache(lambda: torch.compile(eager, dynamic=False))
    return {
        "inductor": Peer(lambda: compiled()(x, *others), uses_triton=True),
        "torch": Peer(lambda: eager(x, *others)),
        "copy": Peer(x.clone, same_result=False, is_limit=True),
    }


def softmax(rows: int, columns: int) -> Workload:
    x = randn(rows, columns)
    tensors, peers = {"X": x, "Y": torch.empty_like(x)}, row_peers(lambda x: x.softmax(-1), x)
    return Workload(EXAMPLES / "softmax.tile", tensors, lambda: x.float().softmax(-1), peers, bytes=4 * x.numel())


def rms_norm(rows: int, columns: int) -> Workload:
    x, w = randn(rows, columns), randn(columns)

    def eager(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return F.rms_norm(x, (columns,), w, 1e-6)

    tensors, peers = {"X": x, "W": w, "Y": torch.empty_like(x)}, row_peers(eager, x, w)
    return Workload(
        EXAMPLES / "rms_norm.tile", tensors, lambda: eager(x.float(), w.float()), peers, bytes=4 * x.numel()
    )


def embedding_backward(tokens: int, hidden: int, vocabulary: int) -> Workload:
    grad, table = torch.randn(tokens, hidden), torch.empty(vocabulary, hidden)
    ids = torch.randint(0, vocabulary, (tokens,))
    return Workload(
        EXAMPLES / "embedding_backward.tile",
        {"Grad": grad, "Ids": ids, "Table": table},
        lambda: torch.zeros_like(table).index_add_(0, ids, grad),
        {"triton": triton_peer("scatter_add", grad, ids, table), "torch": Peer(lambda: table.index_add_(0, ids, grad))},
        tolerance=2**-18,
        bytes=12 * grad.numel(),
        start_value=0,
    )


Shape = tuple[int | str, ...]
SKINNY: list[Shape] = [(128, 8192, 8192), (16, 14336, 4096)]
CUBES: list[Shape] = [(n, n, n) for n in (1024, 2048, 4096, 8192)]

# For each kind: one small shape, to try the set-up on any target, and then the shapes that count.
TABLE: list[tuple[Callable[..., Workload], Shape, list[Shape]]] = [
    (gemm, (136, 264, 72), [*CUBES, (4096, 14336, 4096), (4096, 4096, 14336), (4000, 5000, 3000), *SKINNY]),
    (bias_relu, (136, 264, 72), [(4096, 4096, 4096)]),
    (gated_mlp, (136, 136, 72), [(4096, 4096, 4096), (4096, 14336, 4096)]),
    (split_k, (16, 136, 520), SKINNY),
    (fp8, (128, 256, 512), [(4096, 7168, 16384), (4096, 4096, 7168), (128, 7168, 16384)]),
    (mx, ("nvfp4", 136, 136, 256), [(kind, 4096, 4096, 4096) for kind in MICROSCALED]),
    (w4, (3, 136, 384, "repacked"), [(m, 28672, 8192, order) for order in ("plain", "repacked") for m in (1, 16)]),
    (grouped, (3, 100, 264, 72, "uneven"), [(32, 512, 4096, 7168, "even"), (32, 512, 4096, 7168, "uneven")]),
    (
        attention,
        (1, 2, 256, 64, "causal"),
        [
            (4, 16, 4096, 128, "full"),
            (4, 16, 4096, 128, "causal"),
            (1, 16, 16384, 128, "causal"),
            (4, 32, 4096, 64, "full"),
            (4, 16, 4096, 96, "full"),
            (4, 8, 4096, 256, "full"),
        ],
    ),
    (window, (1, 2, 400, 64, 130), [(4, 16, 8192, 128, 2048)]),
    (capped, (1, 2, 200, 64), [(4, 16, 4096, 128)]),
    (biased, (2, 2, 200, 64), [(4, 16, 4096, 128)]),
    (packed, (3, 2, 150, 64), [(8, 16, 4096, 128)]),
    (backward, (1, 2, 200, 64, "causal"), [(4, 16, 4096, 128, "causal")]),
    (decode, (2, 8, 2, 300, 64), [(32, 32, 8, 8192, 128), (1, 32, 8, 32768, 128)]),
    (paged, (2, 8, 2, 320, 64, 16), [(32, 32, 8, 8192, 128, 16)]),
    (softmax, (16, 512), [(16384, 4096), (1024, 131072)]),
    (rms_norm, (16, 512), [(16384, 8192)]),
    (embedding_backward, (64, 256, 100), [(8192, 4096, 129280), (196608, 256, 3000000)]),
]


def catalogue(small: bool) -> dict[str, Callable[[], Workload]]:
    """The workloads by name. Each makes its tensors on PyTorch's default device."""
    return {
        f"{make.__name__} {'/'.join(map(str, shape))}": partial(make, *shape)
        for make, small_shape, shapes in TABLE
        for shape in ([small_shape] if small else shapes)
    }
