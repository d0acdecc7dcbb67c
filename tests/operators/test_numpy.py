"""tilec.ops on NumPy's arrays, and the edges of the row operators that a random input does not reach."""

import os
import pickle
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

from support import ROOT, main, tilec

warnings.filterwarnings("ignore", "using the interpreter")
ops = tilec.ops


def floats(*rows: list[float]) -> np.ndarray:
    return np.array(rows, np.float32)


class Calls(unittest.TestCase):
    def test_types_follow_the_tensors(self) -> None:
        for dtype in (np.float32, np.int64, np.float16, np.float32):
            sums = ops.cumulative_sum(np.array([[1, 2, 3]], dtype))
            self.assertEqual((sums.dtype, sums.tolist()), (dtype, [[1, 3, 6]]))
        with self.assertRaisesRegex(tilec.ArgumentError, "'X' of softmax has type float64; it may be bf16, f16, f32"):
            ops.softmax(np.ones((1, 3)))
        with self.assertRaisesRegex(tilec.ArgumentError, "'W' of rms_norm has type float16, but is declared f32"):
            ops.rms_norm(floats([1, 2]), np.ones(2, np.float16))

    def test_options_and_types_go_by_name(self) -> None:
        x = floats([127, -3, 254, 10])
        for named in ({"out": np.int8, "group": 2}, {"Out": "i8", "GROUP": 2}):
            q, scale = ops.quantize(x, **named)
            self.assertEqual((q.tolist(), scale.tolist()), ([[127, -3, 127, 5]], [[1, 2]]))
        with self.assertRaisesRegex(tilec.ArgumentError, "the value of GROUP must be a number"):
            ops.quantize(x, group=[2])

    def test_optional_tensors(self) -> None:
        x, w = floats([1, -1], [-3, 3]), floats([2, 3])[0]
        self.assertEqual(ops.rms_norm(x, epsilon=0).tolist(), [[1, -1], [-1, 1]])
        self.assertEqual(ops.rms_norm(x, w, epsilon=0).tolist(), [[2, -3], [-2, 3]])
        self.assertEqual(ops.layer_norm_backward(x, None, x).shape, (2, 2))
        _, dw, db = ops.layer_norm_backward(x, w, x, dB=True, epsilon=0)
        self.assertEqual((dw.tolist(), db.tolist()), ([4, 4], [-2, 2]))

    def test_preparing_launches_nothing(self) -> None:
        x, y = floats([1, -1], [-3, 3]), floats([7, 7], [7, 7])
        ops.rms_norm.prepare(x, Y=y, epsilon=0)
        self.assertEqual(y.tolist(), [[7, 7], [7, 7]])
        with self.assertRaisesRegex(tilec.ArgumentError, "top_k needs K <= N"):
            ops.top_k.prepare(x, K=3)

    def test_a_call_that_was_prepared_compiles_nothing(self) -> None:
        x = np.ones((3, 37), np.float32)
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, TILEC_CACHE_DIR=cache):
            try:
                backward = ops.load("layer_norm_backward", target="cpu")
                backward.prepare(x, None, x)
            except tilec.UnavailableError as error:
                self.skipTest(str(error))
            compiled = sorted(Path(cache).rglob("*"))
            self.assertNotEqual(compiled, [])
            backward(x, None, x)
            self.assertEqual(sorted(Path(cache).rglob("*")), compiled)

    def test_names_paths_and_pickles(self) -> None:
        self.assertLessEqual({"softmax", "load"}, set(dir(ops)))
        with self.assertRaisesRegex(AttributeError, "there is no operator 'sofmax'"):
            _ = ops.sofmax
        softmax = pickle.loads(pickle.dumps(ops.load(ROOT / "ops/rows/softmax.json", target="interp")))
        self.assertEqual(softmax(floats([5, 5])).tolist(), [[0.5, 0.5]])


class Edges(unittest.TestCase):
    def test_no_rows(self) -> None:
        empty, w = np.ones((0, 4), np.float32), np.ones(4, np.float32)
        self.assertEqual(ops.rms_norm_backward(empty, w, empty)[1].tolist(), [0] * 4)
        self.assertEqual(ops.top_k(empty, K=2)[1].shape, (0, 2))

    def test_an_index_out_of_range_is_an_error(self) -> None:
        table = floats([1, 2], [3, 4])
        for wrong in (2, -1):
            with self.assertRaises(tilec.FaultError):
                ops.embedding(table, np.array([0, wrong]))
            with self.assertRaises(tilec.FaultError):
                ops.cross_entropy(table, np.array([0, wrong]))
        with self.assertRaisesRegex(tilec.ArgumentError, "top_k needs K <= N .*, but has N = 2, K = 3"):
            ops.top_k(table, K=3)

    def test_a_scale_shows_a_value_that_cannot_be_quantised(self) -> None:
        _, scale = ops.quantize(floats([1, np.nan], [np.inf, 1], [127, 0]), out="i8")
        np.testing.assert_array_equal(scale[:, 0], [np.nan, np.nan, 1])

    def test_sampling_follows_the_distribution_and_never_takes_what_was_cut(self) -> None:
        logits = np.repeat(np.log(floats([1, 4, 1e-30, 2, 3])), 100, 0)
        logits[:, 2] = -np.inf
        uniform = np.linspace(0.005, 0.995, 100, dtype=np.float32)
        for cuts, counts in [({}, [10, 40, 0, 20, 30]), ({"top_k": 2}, [0, 57, 0, 0, 43]), ({"top_p": 0.3}, [0, 100])]:
            self.assertEqual(np.bincount(ops.sample(logits, uniform, **cuts)).tolist(), counts)
        self.assertEqual(ops.sample(logits[:3], floats([0, 1, -1])[0], top_k=3).tolist(), [1, 4, 1])


main()
