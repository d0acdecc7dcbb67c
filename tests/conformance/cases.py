"""The conformance cases, for run.py.

Every expected value comes from the mathematical definition. Most data are small integers, so that any order
of summation gives the same bits and the comparison is exact. A case named 'topic/what' runs a kernel of
programs/topic.tile, unless it names another program.
"""

import math
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from case import Case
from numpy.typing import ArrayLike, DTypeLike

from formats import round_to, to_integer, values

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"
EXAMPLES = HERE.parents[1] / "examples"


class Topic:
    """Makes the cases of one program, and seeded data for them."""

    def __init__(self, name: str, program: Path | None = None) -> None:
        self.name, self.program = name, program or PROGRAMS / f"{name}.tile"
        self.random = np.random.default_rng(zlib.crc32(name.encode()))

    def ints(self, *shape: int, low: int = -3, high: int = 3, dtype: DTypeLike = np.int32) -> np.ndarray:
        return self.random.integers(low, high, shape, endpoint=True).astype(dtype)

    def floats(self, *shape: int, low: int = -3, high: int = 3) -> np.ndarray:
        return self.ints(*shape, low=low, high=high, dtype=np.float32)

    def choice(self, options: ArrayLike, *shape: int) -> np.ndarray:
        return self.random.choice(np.array(options, np.float32), shape)

    def case(
        self,
        kernel: str | None,
        variant: str,
        inputs: dict[str, object],
        outputs: dict[str, ArrayLike],
        tolerance: float = 0,
        **defines: object,
    ) -> Case:
        name = f"{self.name}/{'_'.join(filter(None, [kernel, variant]))}"
        outputs = {key: np.asarray(value) for key, value in outputs.items()}
        return Case(name, self.program, inputs, outputs, defines, kernel, tolerance)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.astype(np.float64) @ b.astype(np.float64)


def spread(scales: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Repeats each scale over a block of `rows` by `columns` elements."""
    return scales.astype(np.float64).repeat(rows, 0).repeat(columns, 1)


def gather(x: np.ndarray, rows: range | np.ndarray, columns: range | np.ndarray, fill: int) -> np.ndarray:
    """x at the given rows and columns, with `fill` for what is absent."""
    height, width = x.shape
    return np.array([[x[i, j] if 0 <= i < height and 0 <= j < width else fill for j in columns] for i in rows], x.dtype)


def label(*shape: int) -> str:
    return "x".join(map(str, shape))


def sample_products() -> Iterator[Case]:
    t = Topic("gemm", EXAMPLES / "gemm.tile")
    for m, n, k, defines in [
        (130, 259, 200, {}),
        (77, 200, 333, dict(T="f16", BM=64, BN=192, BK=128)),
        (128, 5, 0, dict(T="f16")),
        (0, 7, 64, {}),
    ]:
        a, b = t.floats(m, k, high=7), t.floats(n, k, high=7)
        c = round_to(defines.get("T", "bf16"), product(a, b.T))
        yield t.case(None, label(m, n, k), dict(A=a, B=b), dict(C=c), **defines)

    t = Topic("gemm_bias_relu", EXAMPLES / "gemm_bias_relu.tile")
    for m, n, k, defines in [(129, 257, 65, {}), (1, 63, 250, dict(T="bf16", BM=64, BN=64, BK=32)), (3, 9, 0, {})]:
        a, b, bias = t.floats(m, k), t.floats(k, n), t.floats(n, low=-20, high=20)
        c = round_to(defines.get("T", "f16"), np.maximum(product(a, b) + bias, 0))
        yield t.case(None, label(m, n, k), dict(A=a, B=b, Bias=bias), dict(C=c), **defines)

    t = Topic("gated_mlp", EXAMPLES / "gated_mlp.tile")
    for m, n, k, defines in [(130, 136, 200, {}), (65, 67, 33, dict(T="f16", BM=64, BN=64))]:
        x, wg, wu = t.floats(m, k) / 4, t.floats(n, k) / 4, t.floats(n, k)
        gate = product(x, wg.T)
        y = gate / (1 + np.exp(-gate)) * product(x, wu.T)
        yield t.case(None, label(m, n, k), dict(X=x, Wg=wg, Wu=wu), dict(Y=y), 0.004, **defines)

    t = Topic("gemm_split_k", EXAMPLES / "gemm_split_k.tile")
    for m, n, k, defines in [(70, 130, 1100, {}), (17, 3, 129, dict(BM=16, BN=64, SPLITS=8)), (5, 6, 0, {})]:
        a, b = t.floats(m, k), t.floats(n, k)
        yield t.case(None, label(m, n, k), dict(A=a, B=b), dict(C=product(a, b.T)), **defines)

    t = Topic("gemm_fp8_blockscaled", EXAMPLES / "gemm_fp8_blockscaled.tile")
    for m, n, k, defines in [(130, 200, 400, {}), (65, 385, 129, dict(BM=64, BN=256)), (4, 0, 128, {})]:
        a, b, groups = t.floats(m, k), t.floats(n, k), math.ceil(k / 128)
        sa, sb = (t.choice([0.5, 0.75, 1, 1.25, 2], rows, groups) for rows in (m, math.ceil(n / 128)))
        c = product(a * spread(sa, 1, 128)[:, :k], (b * spread(sb, 128, 128)[:n, :k]).T)
        yield t.case(None, label(m, n, k), dict(A=a, SA=sa, B=b, SB=sb), dict(C=round_to("bf16", c)), **defines)

    t = Topic("gemm_mx", EXAMPLES / "gemm_mx.tile")
    for name, m, n, k, shift, defines in [
        ("mxfp4", 70, 130, 288, 0, {}),
        ("mxfp8_far_scales", 129, 33, 160, 60, dict(T="e4m3", BM=64)),
        ("nvfp4", 33, 257, 176, 0, dict(Scale="e4m3", GROUP=16, BN=256, BK=256)),
        ("mxfp4", 3, 5, 0, 0, {}),
    ]:
        group = defines.get("GROUP", 32)
        scales = [0.5, 0.75, 1, 1.25, 1.5] if name == "nvfp4" else [0.5, 1, 2]
        elements = [-3, -1.5, -1, 0, 0.5, 1, 2] if "T" in defines else values("e2m1")
        a, b = t.choice(elements, m, k), t.choice(elements, n, k)
        sa, sb = t.choice(scales, m, k // group) * 2.0**shift, t.choice(scales, n, k // group) * 2.0**-shift
        alpha = dict(alpha=0.375) if name == "nvfp4" else {}
        c = product(a * spread(sa, 1, group), (b * spread(sb, 1, group)).T) * alpha.get("alpha", 1)
        inputs = dict(A=a, SA=sa, B=b, SB=sb, **alpha)
        yield t.case(None, f"{name}_{label(m, n, k)}", inputs, dict(C=round_to("bf16", c)), **defines)


def softmax(x: np.ndarray) -> np.ndarray:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def other_samples() -> Iterator[Case]:
    t = Topic("attention", EXAMPLES / "attention.tile")
    for name, batch, heads, groups, queries, keys, depth, defines in [
        ("grouped", 2, 4, 2, 130, 250, 64, {}),
        ("causal", 1, 2, 1, 257, 257, 128, dict(CAUSAL=True)),
        ("causal_more_keys", 1, 3, 3, 70, 201, 40, dict(CAUSAL=True, T="f16", BM=64, BN=176)),
        ("no_queries", 1, 2, 2, 0, 9, 64, {}),
    ]:
        # Scores are mostly negative, so a key beyond the end that scored 0 would dominate.
        element = defines.get("T", "bf16")
        q = round_to(element, t.random.normal(0.7, 1, (batch, heads, queries, depth)))
        k = round_to(element, t.random.normal(-0.7, 1, (batch, groups, keys, depth)))
        v = round_to(element, t.random.normal(0, 1, (batch, groups, keys, depth)))
        scores = product(q, k.repeat(heads // groups, 1).swapaxes(2, 3)) / math.sqrt(depth)
        if defines.get("CAUSAL"):
            scores = np.where(np.tri(queries, keys, keys - queries, bool), scores, -np.inf)
        o = product(softmax(scores), v.repeat(heads // groups, 1))
        yield t.case(None, name, dict(Q=q, K=k, V=v), dict(O=o), 0.025 if element == "bf16" else 0.005, **defines)

    t = Topic("softmax", EXAMPLES / "softmax.tile")
    x = round_to("bf16", t.random.normal(-8, 1, (5, 1000)))
    yield t.case(None, "5x1000", dict(X=x), dict(Y=softmax(x.astype(np.float64))), 0.005, ROWS=4)
    x = t.floats(3, 229) + np.float32([[0], [100], [-100]])
    x[:, ::7] = -np.inf
    yield t.case(None, "infinities", dict(X=x), dict(Y=softmax(x.astype(np.float64))), 1e-4, T="f32")
    yield t.case(None, "0x33", dict(X=t.floats(0, 33)), dict(Y=np.zeros((0, 33))), ROWS=2)

    t = Topic("embedding_backward", EXAMPLES / "embedding_backward.tile")
    for n, h, v, defines in [(37, 300, 6, {}), (21, 7, 3, dict(TOKENS=16, WIDTH=1024)), (0, 5, 2, {})]:
        grad, table, ids = t.floats(n, h), t.floats(v, h), t.ints(n, low=-1, high=v, dtype=np.int64)
        ids[:1] = 2**32 + 1
        after = table + product(np.arange(v)[:, None] == ids, grad)
        yield t.case(None, label(n, h, v), dict(Grad=grad, Ids=ids, Table=table), dict(Table=after), **defines)


def layouts() -> Iterator[Case]:
    t = Topic("layouts")
    x = t.floats(2, 229, high=99)
    yield t.case("odd_width", "", dict(X=x), dict(Y=x * 2 + np.arange(229)))
    x = t.ints(128, high=999)
    yield t.case("neighbour", "", dict(X=x), dict(Y=x + np.roll(x, -1)))
    x = t.ints(64, low=0, high=255, dtype=np.uint8)
    yield t.case("many_points", "", dict(X=x), dict(Y=(x[:, None] + np.arange(8192) // 33) % 256))
    x = t.floats(33, 33, high=99)
    yield t.case("own_transpose", "", dict(X=x), dict(Y=3 * x - x.T))
    a, b = t.ints(3, 1, 5, 1, high=50), t.ints(2, 1, 7, high=50)
    yield t.case("broadcast", "", dict(A=a, B=b), dict(Y=a * b + np.arange(7), Z=b[0] * 100 + b[1].T))
    a, b = t.floats(48, 32), t.floats(32, 40)
    c = product(a, b)
    yield t.case("rotate_halves", "", dict(A=a, B=b), dict(Y=np.hstack([-c[:, 20:], c[:, :20]]).reshape(60, 32)))
    x, pick = t.ints(24, 40, high=999), np.int32([23, 17, 0, 18, 17, 5, 9, 18, 1])
    y = x.copy()
    y[17, 9] = x[9, 17] + 1000
    y[18] = y[17] * 2
    yield t.case("run_time_index", "", dict(X=x, Pick=pick, r=17, c=9), dict(Y=y[pick, 6:17] + 1))


def barriers() -> Iterator[Case]:
    t = Topic("barriers")
    x, on = t.ints(40, 64, high=999), t.ints(40, low=0, high=2)
    y = np.full_like(x, -1)
    y[on != 0, :48] = x[on != 0, 47::-1]
    yield t.case("mirror_part", "", dict(X=x, On=on), dict(Y=y))
    yield t.case("after_atomic", "", dict(X=x), dict(Y=np.roll(x, -33, 1) + 5))
    x, steps = t.ints(6, 200, low=0, high=999, dtype=np.uint32), np.int32([0, 1, -1, 2, 7, 26])
    y = np.zeros_like(x)
    for row, count in enumerate(steps):
        p = x[row]
        for _ in range(count + 1):
            y[row] = p + np.roll(p, -67)
            p = y[row, ::-1].copy()
    yield t.case("ping_pong", "", dict(X=x, Steps=steps), dict(Y=y))
    x = t.ints(5, 40, 40, high=99)
    s = (x + 1).swapaxes(1, 2)
    yield t.case("through_tensor", "", dict(X=x), dict(Scratch=s, Y=s * s[:, 39:, :1]))
    x = t.ints(2, 256, low=-200, high=200)
    yield t.case("bitonic_sort", "", dict(X=x), dict(Y=np.sort(x)))


def pipelines() -> Iterator[Case]:
    t = Topic("pipelines")
    x = t.floats(7, 128, high=50)
    yield t.case("use_then_refill", "", dict(X=x), dict(Y=1 + np.arange(2, 8) @ x[:-1], Last=x[-1]), STAGES=2)
    a, w = t.floats(6, 32, 100), t.floats(100, 16)
    first, end = np.int32([0, 2, 6, 3, 5, 0]), np.int32([7, 3, 9, 3, 1, 2])
    step = np.arange(100) // 16
    live = (step >= first[:, None]) & (step < end[:, None])
    yield t.case("guarded_steps", "", dict(A=a, W=w, First=first, End=end), dict(C=product(a * live[:, None], w)))
    x, step = t.ints(12, 96, high=99), np.arange(12)
    visits = (step >= np.arange(20)[:, None] // 2) & (step < 8)
    yield t.case("short_trips", "", dict(X=x), dict(Y=(visits * 2.0 ** (7 - step)) @ x, Visits=visits.astype(int)))
    for name, m, n, k, defines in [
        ("one_step", 128, 128, 32, dict(STAGES=3)),
        ("odd_k", 128, 128, 33, dict(STAGES=2)),
        ("many_threads", 65, 72, 160, dict(STAGES=4, THREADS=1024)),
    ]:
        a, b = t.floats(m, k), t.floats(k, n)
        yield t.case("product", name, dict(A=a, B=b), dict(C=product(a, b)), **defines)
    x = t.ints(9, 64, high=99)
    y = x.copy()
    for k in range(1, 9):
        y[k] += y[k - 1, ::-1]
    yield t.case("recurrence", "", dict(X=x), dict(X=y))
    x, following, start = t.ints(8, 32, high=99), np.int32([5, 7, -1, 0, 4, 1, 3, 2]), np.int32([6, 2, -1, 4, 1])
    y = np.zeros((5, 32), int)
    for block, row in enumerate(start):
        for k in range(8):
            if row >= 0:
                y[block] += x[row] * (k + 1) * (k % 3 != 1)
                row = following[row]
    yield t.case("linked_rows", "", dict(X=x, Next=following, Start=start), dict(Y=y))


def edges() -> Iterator[Case]:
    t = Topic("edges")
    for name, m, n, top, left, rows, columns, element in [
        ("past_the_end", 60, 60, 0, 0, 64, 64, "i32"),
        ("before_the_start", 9, 40, -3, -5, 16, 64, "f16"),
    ]:
        x = t.ints(m, n, low=1, high=99)
        zero, filled = (gather(x, range(top, top + rows), range(left, left + columns), fill) for fill in (0, -99))
        inputs = dict(X=x, top=top, left=left)
        yield t.case("window", name, inputs, dict(Zero=zero, Filled=filled), T=element, ROWS=rows, COLUMNS=columns)
    x, y = t.floats(1000, high=999), t.floats(1000, low=-999)
    after = np.concatenate([y[:13], x[3:704], y[714:]])
    yield t.case("offset_copy", "", {"X": x, "Y": y, "from": 3, "to": 13, "count": 701}, dict(Y=after))
    x = t.ints(6, 8, low=1, high=99)
    after = x.copy()
    after[1:5, 2:5] = 100 + 10 * np.arange(1, 5)[:, None] + np.arange(1, 4)
    yield t.case("inner_view", "", dict(X=x), dict(X=after, Y=np.pad(x[1:5, 2:5], 1)))
    x = t.floats(37, 511, low=-128, high=127)
    yield t.case("transpose_rows", "", dict(X=x), dict(Y=x.T), T="bf16")
    x, starts, weight = t.floats(75, 2, 24), np.int32([2, 3, 3, 36, 52, 70]), np.int32([2, 3, 4, 5, 6])
    y = np.full_like(x, -1)
    y[2:70] = x[2:70] * weight.repeat(np.diff(starts))[:, None, None]
    sums = [x[begin:end].sum(0) for begin, end in pairwise(starts)]
    yield t.case("packed_sequences", "", dict(X=x, Starts=starts, Weight=weight), dict(Y=y, Sums=sums))
    x = t.ints(40, low=1, high=99)
    y = [np.pad(x[10:19], (2, 5), constant_values=-1), np.pad(x[13:19], (0, 10)), np.full(16, -3)]
    yield t.case("nested_views", "", dict(X=x, begin=10, end=19), dict(Y=y))
    x, rows, columns = t.ints(6, 9, low=1, high=99), np.int32([5, -1, 0, 6, 2, 3, -6]), np.int64([8, 9, 0, -1, 4])
    scattered = np.zeros_like(x)
    scattered[np.ix_([5, 0, 2, 3], [8, 0, 4])] = np.arange(1, 36).reshape(7, 5)[np.ix_([0, 2, 4, 5], [0, 2, 4])]
    inputs = dict(X=x, Rows=rows, Columns=columns)
    yield t.case("gather_scatter", "", inputs, dict(G=gather(x, rows, columns, -1), S=scattered))
    bits = np.array([0, 127, 129, 120, 0, 0, 0, 0])
    yield t.case("absent_scale", "", dict(S=np.float32([1, 4, 2.0**-7])), dict(Y=2.0 ** (bits - 127), Bits=bits))


def views() -> Iterator[Case]:
    t = Topic("views")
    x = t.ints(7, low=1, high=99)
    table = np.outer(np.arange(6), np.pad(x, (0, 2))) + np.pad(x[2:], (0, 1))[:, None]
    yield t.case("new_axes", "", dict(X=x), dict(Table=table, Column=np.arange(0, 12, 2)))
    x, s, spaced = t.ints(26, low=1, high=99), np.zeros(12, int), np.full(26, -1)
    s[2::3], spaced[3::3] = x[:4], np.arange(8)
    y = [np.pad(x[2::3], 2, constant_values=-5), np.pad(x[1:21:2][::3], (0, 8)), s]
    yield t.case("steps", "", dict(X=x, step=3), dict(Y=y, Spaced=spaced))
    x, hits, square = t.ints(2, 4, 6, 3, low=1, high=99), np.zeros((4, 6), int), np.full((5, 5), 7)
    rows, columns = np.int32([3, 0, -1, 2, 3, 1, 4, 3]), np.int64([5, 0, 2, 6, 5, 4, 1, 5])
    inside = (rows >= 0) & (rows < 4) & (columns < 6)
    np.add.at(hits, (rows[inside], columns[inside]), np.arange(1, 9)[inside])
    np.fill_diagonal(square[:, ::-1], np.arange(5))
    outputs = dict(G=np.where(inside[:, None], x[:, rows % 4, columns % 6], -1), Hits=hits, Square=square)
    yield t.case("zipped", "", dict(X=x, Rows=rows, Columns=columns), outputs)
    x, column = t.ints(5, 12, high=99), np.arange(12)
    after, z = x + (column % 4 >= 2) * 100 * (column // 4 + 1), np.pad(np.arange(15).reshape(5, 3).T, (1, 0))
    yield t.case("rearranged", "", dict(X=x), dict(X=after, Y=after.T, Z=z))


def atomics() -> Iterator[Case]:
    t = Topic("atomics")
    for element in ("f32", "f16"):
        x = t.floats(7, 64)
        total = x.sum(0)
        outputs = dict(Pairs=np.append(total.reshape(32, 2).sum(1), 0), One=[x.sum(), 0], Run=np.pad(total, 1))
        yield t.case("colliding", element, dict(X=x), outputs, T=element)
    x = t.floats(60, 128)
    yield t.case("last_block", "", dict(X=x), dict(Total=x.sum(0), Check=2 * x.sum(0), Arrived=[60]), T="bf16")
    f = t.floats(5, 40, low=-9, high=9) + np.arange(-20, 20, dtype=np.float32) + 0.5
    u = t.ints(5, 40, low=0, high=2**32 - 1, dtype=np.uint32)
    outputs = dict(Low=f.min(0), High=f.max(0), Top=u.max(0), Any=np.bitwise_or.reduce(u), All=np.bitwise_and.reduce(u))
    yield t.case("extremes", "", dict(F=f, U=u), outputs)
    x = t.ints(24, 150, high=99)
    yield t.case("locked_update", "", dict(X=x), dict(Y=x.sum(0), Lock=[0]))
    x = t.ints(2000, low=0, high=15, dtype=np.uint8) ** 2
    yield t.case("histogram", "", dict(X=x, BINS=30), dict(Counts=np.bincount(x % 37, minlength=37)[:30]))
    yield t.case("tickets", "", dict(B=19), dict(Next=np.full(50, 19), Drawn=np.tile(np.arange(1, 51), (19, 1))))


def divisions(a: int, b: int) -> list[int]:
    """/, %, cdiv, floordiv and floormod of two Python integers."""
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return [quotient, a - quotient * b, -(-a // b), a // b, a % b]


def integers() -> Iterator[Case]:
    t = Topic("integers")
    for element, top in [("i32", 2**31 - 1), ("i64", 2**63 - 1)]:
        pairs = [(a, b) for a in [*range(-8, 16), top, -top] for b in (-top, -3, -2, -1, 1, 2, 7, top)]
        a, b = np.array(pairs, np.int64).T.copy()
        y = np.array([divisions(*pair) for pair in pairs], np.int64).T
        yield t.case("divide", element, dict(A=a, B=b), dict(Y=y), T=element)
    for a, b in [(7, -3), (-13, 4)]:
        outputs = dict(Folded=divisions(a, b), Host=divisions(a, b)[2:4])
        outputs["Range"] = np.array([divisions(i, b) for i in range(-16, 16)]).T
        yield t.case("divide_by_constant", f"{a}_by_{b}", dict(a=a), outputs, DIVIDEND=a, DIVISOR=b)
    x = t.ints(3, 16, low=1, high=99)
    yield t.case("far_constants", "", dict(X=x), dict(X=x, Y=[[-1] * 16, [-2] * 16, [-3] * 16], Flat=[2500000007]))
    a, b = t.ints(64, low=0, high=255, dtype=np.int64), t.ints(64, low=-128, high=127, dtype=np.int64)
    c, d = t.ints(64, low=-(2**31), high=2**31 - 1, dtype=np.int64), t.ints(64, low=0, high=2**32 - 1, dtype=np.int64)
    c[:3], d[:3] = [2**31 - 1, -(2**31), -1], [1, 2**31, 77]
    bits = [bin(v).count("1") * 100 + 32 - v.bit_length() for v in d.tolist()]
    y = [a * a - b, -1 - a, (a + 200) % 256, to_integer("i32", c * 65537), c + 2**32, c % 2**32 < d, (c + d) % 2**32]
    y += [c != 2**31 - 1, c // 8 + d // 8, bits]
    yield t.case("promotion", "", dict(A=a, B=b, C=c, D=d), dict(Y=np.array(y, np.int64)))
    first, seed, y = 2**32 - 5, 2**64 - 3, []
    for i in range(first, first + 11):
        z = (seed + i * 0x2545F4914F6CDD1D) % 2**64
        z = (z ^ z >> 30) * 0x5851F42D4C957F2D % 2**64
        y.append((z ^ z << 33 ^ z // 1000003) % 2**64)
    yield t.case("hash", "", dict(first=first, seed=seed, N=11), dict(Y=np.array(y, np.uint64)))
    inputs = dict(A=np.int32([5, -(2**31), 0, -7]), B=np.int32([0, -1, 0, 2]), zero=0)
    yield t.case("no_trap", "", inputs, dict(Done=np.arange(4)))


def casts() -> Iterator[Case]:
    t = Topic("casts")
    floats = ["f16", "bf16", "tf32", "e4m3", "e5m2", "e3m2", "e2m3", "e2m1", "e8m0"]
    whole = ["i4", "u4", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
    for source in ("f16", "bf16"):
        x = values(source)
        rounded = {name.upper(): round_to(name, x) for name in floats}
        yield t.case("to_floats", f"every_{source}", dict(X=x), rounded, From=source)
        truncated = {name.upper(): to_integer(name, x) for name in whole}
        yield t.case("to_integers", f"every_{source}", dict(X=x), truncated, From=source)

    # Ties of each type and their nearest neighbours in the source: rounding twice gets these wrong.
    ties = [np.array([0, 65520, 3e38, 1e-40, 2.0**-127, 1 + 2.0**-11, 1 + 3 * 2.0**-11, 2.0**20 + 2.0**9])]
    for name in ("f16", "bf16", "e4m3", "e5m2", "e3m2", "e2m3", "e2m1"):
        steps = np.unique(np.abs(values(name)[np.isfinite(values(name))])).astype(np.float64)
        ties += [((steps[1:] + steps[:-1]) / 2)[:: 1 + steps.size // 300]]
    for source, dtype in [("f32", np.float32), ("f64", np.float64)]:
        x = np.concatenate(ties).astype(dtype)
        x = np.concatenate([x, np.nextafter(x, dtype(np.inf)), np.nextafter(x, dtype(0)), dtype([np.inf, np.nan])])
        x = np.concatenate([x, -x])
        rounded = {name.upper(): round_to(name, x) for name in floats}
        yield t.case("to_floats", f"ties_in_{source}", dict(X=x), rounded, From=source)

    tables = {name.upper(): values(name) for name in ("e4m3", "e5m2", "e8m0", "e2m1")}
    yield t.case("decode", "", {}, tables)
    yield t.case("folded", "", {}, dict(Y=[8, np.inf, 57344, -448, 6, 2, 8, 256, np.inf, 127, 44, 0]))
    a, b = t.floats(128, low=-255, high=255), t.floats(128, low=-255, high=255) / 16
    y = [a * b, round_to("bf16", a * b), round_to("bf16", a + b) - b]
    yield t.case("rounding_points", "", dict(A=a, B=b), dict(Y=y))
    for element, elements in [("u4", range(16)), ("e2m3", values("e2m3"))]:
        x, y = t.choice(elements, 5, 46), t.choice(elements, 5, 49)
        after = np.hstack([y[:, :1], x, y[:, 47:]])
        yield t.case("shift_packed", element, dict(X=x, Y=y), dict(Y=after), Packed=element)
    x = np.array([1 + 2.0**-8 + 2.0**-40, -2.9, 464.1, 1e300, -np.inf, np.nan, 17])
    n = np.int64([0, 15, 16, -1, 2**40 + 3, 7, 255])
    y = [round_to("bf16", x), round_to("e4m3", x), to_integer("i8", x), to_integer("u4", n)]
    yield t.case("from_files", "", dict(A=x, B=x, C=x, D=n), dict(Y=y))


def reductions() -> Iterator[Case]:
    t = Topic("reductions")
    for name, x, axis, defines in [
        ("row_of_48", np.arange(1, 49.0).reshape(1, 48), 1, dict(THREADS=64)),
        ("3_columns_96_threads", np.arange(96.0).reshape(32, 3), 0, dict(THREADS=96)),
        ("negative_with_ties", t.floats(7, 229, low=-9, high=-1), 1, dict(T="bf16", THREADS=256)),
        ("bytes_widen", t.ints(50, 33, low=100, high=255, dtype=np.uint8), 0, dict(T="u8", Wide="i32")),
        ("64_bits", t.ints(3, 70, low=-(2**40), high=2**41, dtype=np.int64), 1, dict(T="i64", Wide="i64")),
    ]:
        outputs = dict(Values=[x.sum(axis), x.max(axis), x.min(axis)], Places=[x.argmax(axis), x.argmin(axis)])
        outputs["Whole"] = [x.sum(), x.max(), x.min()]
        yield t.case("reduce", name, dict(X=x, L=x.shape[1 - axis]), outputs, AXIS=axis, **defines)
    x = t.ints(2, 3, 11, 10, high=99)
    yield t.case("centre", "", dict(X=x), dict(Y=x * 11 - x.sum(2, keepdims=True)))
    for m, n, axis in [(3, 577, 1), (45, 7, 0)]:
        x = t.floats(m, n, low=-99, high=0) + np.indices((m, n))[axis] // 8
        outputs = dict(Sum=x.cumsum(axis), Max=np.maximum.accumulate(x, axis))
        yield t.case("scan", label(m, n), dict(X=x), outputs, AXIS=axis)
    x = t.ints(2, 500, high=99)
    yield t.case("running_sum", "", dict(X=x), dict(Y=x.cumsum(1)))


def products() -> Iterator[Case]:
    t = Topic("products")
    for name, a, b, left, right, result, threads in [
        ("256_rows", t.floats(256, 32), t.floats(32, 64), "f16", "f16", "f32", 256),
        ("56_columns", t.floats(64, 64), t.floats(64, 56), "f16", "f16", "f32", 128),
        ("3x5x7", t.floats(3, 7), t.floats(7, 5), "bf16", "bf16", "f32", 96),
        ("two_8_bit_floats", t.floats(64, 48) * 1.25, t.floats(48, 24) / 2, "e4m3", "e5m2", "f32", 128),
        ("u8", t.ints(33, 70, low=0, high=255), t.ints(70, 17, low=0, high=255), "u8", "u8", "i32", 128),
        ("f32_keeps_its_bits", t.floats(64, 32, low=2**14, high=2**15), t.floats(32, 32), "f32", "f32", "f32", 128),
        ("f64", t.ints(17, 20, high=2**30), t.ints(20, 9, high=999), "f64", "f64", "f64", 64),
    ]:
        defines = dict(Left=left, Right=right, Result=result, THREADS=threads)
        yield t.case("single", name, dict(A=a, B=b), dict(C=product(a, b)), **defines)
    a, b, c = t.floats(40, 72), t.floats(40, 24), t.floats(72, 24)
    yield t.case("from_registers", "", dict(A=a, B=b, C=c), dict(C=c - product(a.T, b)))
    a, b = t.floats(64, 64, low=-1, high=1), t.floats(64, 64, low=-1, high=1)
    yield t.case("chained", "", dict(A=a, B=b), dict(C=product(a, round_to("f16", a @ b + a @ b @ b))))
    a, w, s = t.floats(24, 96), t.ints(96, 40, low=-8, high=7), t.choice([0.25, 0.5, 1.5, 3], 3, 40)
    yield t.case("scaled_weights", "", dict(A=a, scale=0.5, W=w, S=s), dict(C=product(a / 2, w * spread(s, 32, 1))))
    a, sa = t.floats(32, 96), t.choice([0.5, 1.5, 3], 4, 2)
    b, sb = t.choice(values("e2m1"), 96, 48), t.choice([0.5, 1, 4], 3, 16)
    c = product(a * spread(sa, 8, 48), b * spread(sb, 32, 3))
    yield t.case("unequal_blocks", "", dict(A=a, SA=sa, B=b, SB=sb), dict(C=c))


def order() -> Iterator[Case]:
    t = Topic("order")
    x = t.ints(45, low=-9, high=9)
    yield t.case("clamp_by_branch", "", dict(X=x), dict(Y=[np.clip(x, -2, 5)] * 2))
    keep = t.ints(4096, low=0, high=2)
    count, ranks = np.count_nonzero(keep), np.arange(1, 4097)
    yield t.case("compact", "", dict(Keep=keep), dict(Count=[count], Slots=ranks * (ranks <= count), Blocks=[16]))
    x = t.ints(300, high=999)
    outputs = dict(X=x - np.pad(x[:295], (5, 0)), S=np.append(x[0], x[:299]), F=x + np.pad(x[37:], (0, 37)))
    yield t.case("overlapping", "", dict(X=x), outputs)
    x = t.ints(4, 8, high=99)
    yield t.case("copy_or_view", "", dict(X=x), dict(X=x[[0, 3, 2, 3]], Y=[x[1], x[1] * 10, x[2]]))
    down = ((17 * 3 + 11) * 3 + 5) * 3 - 1
    yield t.case("loops", "", dict(Limit=np.int32([6])), dict(Limit=[12], Y=[6, down, 30, 4]))
    flag = np.int32([1, 0, 0, 5, 0, 0, -1, 0])
    outputs = dict(Calls=[3, 5, 3, 50], TileCalls=np.ones(8, int), Y=np.where(flag, 0, -1))
    yield t.case("short_circuit", "", dict(Flag=flag), outputs)


def launch() -> Iterator[Case]:
    t = Topic("launch")
    yield t.case("empty_grids", "", dict(X=t.floats(0)), dict(Ran=[0, 0, 0, 2]))
    for name, m, n, store in [
        ("fortran_order", 64, 64, np.asfortranarray),
        ("big_endian", 33, 70, lambda x: x.astype(x.dtype.newbyteorder(">"))),
    ]:
        a, b, c = t.floats(m, n, high=20), t.ints(n, m, high=20), t.ints(2, m, n, high=99, dtype=np.float16)
        yield t.case("combine", name, dict(A=store(a), B=store(b), C=store(c)), dict(C=[c[0], c[1] + a * b.T]))
    y = np.where(np.arange(9) == 4, -1, -2.25 + np.arange(9) / 2)
    yield t.case("ramp", "", dict(N=9, start=-2.25, skip=4), dict(Y=y, Halves=np.full(6, 7)))
    yield t.case("five_axes", "", dict(P=7), dict(Y=np.arange(210).reshape(2, 3, 7, 1, 5)))
    yield t.case("long_axis", "", dict(N=66000), dict(Y=np.arange(66000) % 251))
    yield t.case("clusters", "", dict(M=3, N=5), dict(Visits=np.pad(np.ones((3, 5), int), (0, 1))))
    x = t.ints(333, high=99)
    yield t.case("host_loop", "", dict(X=x), dict(X=x.cumsum()))
    bounds = t.ints(301, low=1, high=9).cumsum(dtype=np.int32)
    yield t.case("per_processor", "", dict(Bounds=bounds), dict(Lengths=np.diff(bounds)))
    t = Topic("source", PROGRAMS / "windows_text.tile")
    yield t.case(None, "bom_and_crlf", {}, dict(Y=[31, 150, 2.25, 15, 6]))


def functions() -> Iterator[Case]:
    t = Topic("functions")
    x = t.ints(5, high=99)
    yield t.case("imported", "", dict(X=x), dict(Y=(x + 6) * 3))
    yield t.case("imported", "constant_replaced", dict(X=x), dict(Y=(x - 8) * -4), OFFSET=-4)
    x, rows = t.ints(6, 10, high=99), np.arange(6)[:, None]
    s = 2 * x
    s[2:5, 1:5] += rows[:3]
    outputs = dict(X=x + np.maximum(rows - 1, 0), Y=[x + rows, s, np.full((6, 10), 20)])
    yield t.case("by_value_or_reference", "", dict(X=x), outputs)
    x = t.ints(40, low=2, high=99)
    factors = np.array([next(d for d in range(2, n + 1) if n % d == 0) for n in x])
    halves = np.trunc(to_integer("i16", x * 1001) / 2).astype(int)
    yield t.case("calls", "", dict(X=x), dict(Y=[factors + 1, halves % 256, np.full(40, 15 + factors[0])], Counter=[6]))
    a, b = t.ints(5, 1, low=0, high=100) * 6, t.ints(12, low=0, high=60)
    y = [np.gcd(a % 256, b), np.tile(3 * np.gcd(36, b), (5, 1))]
    yield t.case("each_element", "", dict(A=a, B=b), dict(Y=y))
    x = t.ints(4, 7, high=99)
    y = np.where(np.tri(4, 6, -1, bool), -1, 1000 + np.diff(x) * np.arange(2, 6)[:, None])
    yield t.case("nested_kernels", "", dict(X=x), dict(Y=y, Down=1000 + np.diff(x[:, 1])))
    t = Topic("names")
    x = t.ints(16, low=-9, high=9)
    yield t.case("reused", "", dict(X=x, by=3), dict(out=[x[3:15:3] + 50, np.maximum(x[:4], 2), x[:4] ** 2]))


def mathematics() -> Iterator[Case]:
    t = Topic("mathematics")
    a, b = t.random.normal(0, 30, (2, 64)).astype(np.float32)
    a[:10] = [np.nan, 1, np.inf, 1e-40, 2.5, -3.5, 0, 1, 3e38, 0.49999997]
    b[:10] = [2, np.nan, np.inf, 3, 0, 1e30, 0, 3e38, 3e38, 1e-40]
    with np.errstate(all="ignore"):
        y = [a / b, np.sqrt(a), np.fmin(a, b), np.fmax(a, b), np.rint(a), np.floor(a), a * 0, (a + b) - b]
        y += [np.isnan(a) + 2 * np.isnan(b) + 4 * ~(a < b)]
    yield t.case("exact", "", dict(A=a, B=b), dict(Y=y))
    ranges = [(-80, 80), (0.9, 1.1), (-1000, 1000), (-1000, 1000), (-0.1, 0.1), (-3, 3), (1e-3, 1e3), (0.1, 1e4)]
    x = np.float32([t.random.uniform(low, high, 96) for low, high in ranges])
    definitions = [math.exp, math.log, math.sin, math.cos, math.tanh, math.erf, lambda v: v**-0.5, lambda v: v**2.5]
    reference = np.float32([[f(v) for v in row] for f, row in zip(definitions, x.tolist(), strict=False)])
    # 4 ulp and two roundings come to under 5 * 2^-23; the runner doubles a tolerance when all results are 1.
    yield t.case("accurate", "", dict(X=x, Reference=reference), dict(Y=np.ones((8, 96))), 2.5 * 2.0**-23)
    x = np.float32(np.geomspace(1e-20, 0.9, 64) * (-1) ** np.arange(64))
    reference = np.float32(np.log1p(x.astype(np.float64)))
    yield t.case("near_zero", "", dict(X=x, Reference=reference), dict(Y=np.ones(64)), 2.5 * 2.0**-23)


def fine_points() -> Iterator[Case]:
    t = Topic("fine_points")
    y = np.int64([to_integer("i32", 200 << 24), -1000 >> 4, 200 - 256, (9 + 250) % 256, 1, 28, -2])
    f = np.float64([0.1, np.float32(0.1), round_to("f16", 1.000488281251)])
    yield t.case("result_types", "", dict(A=np.uint8([200, 9]), B=np.int32([-1000]), count=24), dict(Y=y, F=f))
    x = t.floats(3, 8, low=-50, high=50)
    x[[0, 1, 1, 2], [1, 3, 4, 7]], x[1:, 5] = np.nan, 60
    outputs = dict(Rows=[np.nanmax(x, 1), np.nanmin(x, 1), np.full(3, -np.inf)], Scan=np.fmax.accumulate(x, 1))
    outputs |= dict(Top=np.nanmax(x, 0), Flat=[np.nanargmax(x)], Cells=[5, 0, 5], Old=[0])
    yield t.case("special_values", "", dict(X=x, Cells=np.float32([0, -0.0, np.nan])), outputs)
    x = t.ints(5, low=1, high=99)
    yield t.case("constant_conditions", "", dict(X=x), dict(Y=(x + np.arange(5)) * (-1) ** np.arange(5)))


def zeros(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.float32)


def sample_clusters() -> Iterator[Case]:
    t = Topic("clusters/gemm_split_k", EXAMPLES / "clusters" / "gemm_split_k.tile")
    a, b = t.floats(20, 264), t.floats(136, 264)
    yield t.case(None, label(20, 136, 264), dict(A=a, B=b), dict(C=product(a, b.T)), BM=16)

    t = Topic("clusters/histogram", EXAMPLES / "clusters" / "histogram.tile")
    x = t.ints(2, 2500, low=-40, high=300)
    counts = [np.bincount(row[(row >= 0) & (row < 256)], minlength=256) for row in x]
    yield t.case(None, "", dict(X=x), dict(Counts=counts), SHARE=32, STEP=128)

    t = Topic("clusters/heat", EXAMPLES / "clusters" / "heat.tile")
    start = t.floats(2, 64, 64, low=0, high=3) * np.float32([1, 64]).reshape(2, 1, 1)
    plates, steps = start.copy(), np.zeros(2, int)
    for p, plate in enumerate(plates):
        change = np.inf
        while change > 2 and steps[p] < 5:
            padded = np.pad(plate, 1)
            following = (padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]) / 4
            change, plate[:], steps[p] = np.abs(following - plate).max(), following, steps[p] + 1
    yield t.case(None, "", dict(Plates=start, most_steps=5, tolerance=2), dict(Plates=plates, Steps=steps))


def clusters() -> Iterator[Case]:
    t = Topic("clusters")
    x = t.ints(5, 3, 40, low=-99, high=99)
    passed = np.roll(x, 1, axis=1)
    following = np.pad(passed[:, 1:], ((0, 0), (0, 1), (0, 0)), constant_values=7)
    y = following + np.pad(passed[:, :-1, ::-1], ((0, 0), (1, 0), (0, 0)))
    yield t.case("pass_round", "", dict(X=x), dict(Y=y, Wide=(passed[:, :, 0].astype(np.int64) << 40) + [1, 1, 0]))

    x = t.ints(3, 4, 16, low=0, high=99) * np.int32([1, 9, 0]).reshape(3, 1, 1)
    y, steps = x.copy(), np.zeros((3, 1), int)
    for m, tiles in enumerate(y):
        while tiles.max() > 3:
            tiles[:], steps[m] = tiles // 2 if m % 2 else (tiles + tiles.min(0)) // 3, steps[m] + 1
    y = (y + y[:, 3:]) * np.int32([1, 1, 1, 0])[:, None]
    yield t.case("halve_until_small", "", dict(X=x), dict(Y=y, Steps=steps * [100, 101, 103, 106]))

    x = t.ints(2, 5, 64, low=-20, high=30)
    y = [[rows.sum(), rows.min(), len(np.unique(rows & 63)), 5] for rows in x]
    yield t.case("tally", "", dict(X=x), dict(Y=y, Tickets=[range(5)] * 2))

    x = np.int64(t.ints(4, 256, low=-(2**30), high=2**30)) * 1000003 | 1
    bits, unsigned = np.bitwise_or.reduce(1 << (x[:, :8] >> 8 & 63), None), x.view(np.uint64)
    ends = np.uint64([unsigned.max(), unsigned.min()]).view(np.int64)
    y = [x.sum(), x.min(), x.max(), bits, ~bits, x.sum() + 1, *ends, (x >> 20).sum()]
    yield t.case("contend", "", dict(X=x), dict(Y=np.int64(y)))

    x, u, v = t.floats(192, 64, low=-1, high=1), t.floats(3, 2, 64, 64), t.floats(3, 2, 2, 64, 64)
    hidden = np.clip(np.einsum("bmk,lskn->lsbmn", x.reshape(3, 64, 64), u), -2, 2)
    y = [hidden[:, s] @ v[:, s, s, None] + v[:, 1 - s, s, None] @ hidden[:, 1 - s] for s in (0, 1)]
    yield t.case("two_layers", "", dict(X=x, U=u, V=v), dict(Y=np.sum(y, 1).reshape(2, 192, 64).swapaxes(0, 1)))


def errors() -> Iterator[Case]:
    """Each bad program marks its faulty line with '// error'."""
    arguments = {"beyond_fragment_at_run_time": dict(At=np.int32([8])), "condition_names_size": dict(N=5)}
    for path in sorted((PROGRAMS / "errors").glob("*.tile")):
        line = 1 + [text.endswith("// error") for text in path.read_text().splitlines()].index(True)
        inputs, at_run_time = arguments.get(path.stem, {}), path.stem.endswith("at_run_time")
        yield Case(f"errors/{path.stem}", path, inputs, error=f"{path.name}:{line}:", only_interp=at_run_time)
    inputs = dict(Q=zeros(1, 3, 4, 64), K=zeros(1, 2, 4, 64), V=zeros(1, 2, 4, 64))
    message = "query heads must be a multiple of key heads"
    yield Case("errors/require", EXAMPLES / "attention.tile", inputs, error=message)
    inputs = dict(A=zeros(4, 8), B=zeros(8, 6), Bias=zeros(7))
    yield Case("errors/sizes_disagree", EXAMPLES / "gemm_bias_relu.tile", inputs, error="Bias")


def cases() -> Iterator[Case]:
    for topic in (sample_products, other_samples, layouts, barriers, pipelines, edges, views, atomics, integers, casts,
                  reductions, products, order, launch, functions, mathematics, fine_points, sample_clusters,
                  clusters, errors):  # fmt: skip
        yield from topic()
