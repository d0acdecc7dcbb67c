"""The `llama` example, which is the first argument, against NumPy."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import model
import numpy as np

LLAMA = Path(sys.argv[1]).resolve()
TILEC = LLAMA.parents[1] / "tilec"
STEP_SOURCE = Path(__file__).resolve().parents[2] / "examples" / "engine"
SKIPPED = 77  # the exit status that CTest counts as a skip

CONFIG = {
    "model_type": "llama",
    "vocab_size": 101,
    "hidden_size": 72,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 400,
    "rms_norm_eps": 1e-3,
    "rope_theta": 500,
    "rope_scaling": None,
}
LLAMA3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}


class Checkpoints(unittest.TestCase):
    target = "cpu"
    program = (LLAMA,)

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="llama tést ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def configure(self, **changes):
        self.config = CONFIG | changes
        text = "\ufeff" + json.dumps(self.config, indent=1)
        (self.folder / "config.json").write_text(text, encoding="utf-8", newline="\r\n")

    def save(self, dtype="BF16", biases=(), **changes):
        self.configure(**changes)
        self.weights = model.random_weights(self.config, biases)
        model.save_weights(self.folder / "model.safetensors", self.weights, dtype)

    def start(self, *words):
        command = [*self.program, self.folder, "--target", self.target, "--source", STEP_SOURCE, *map(str, words)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)

    def generate(self, length, *words, tolerance=1e-4):
        """Checks the logits of every step. Returns the new tokens, and NumPy's logits for them."""
        prompt = list(np.random.default_rng(2).integers(0, CONFIG["vocab_size"], length))
        run = self.start(*prompt, "--logits", *words)
        if run.returncode == 3 and not os.getenv("TILEC_REQUIRE_GPU"):
            self.skipTest(run.stderr)
        self.assertEqual((run.returncode, run.stderr), (0, ""))
        lines = np.array([line.split() for line in run.stdout.splitlines()], float)
        tokens = lines[:, 0].astype(int).tolist()
        expected = model.logits(self.config, self.weights, prompt + tokens)[length - 1 : -1]
        np.testing.assert_allclose(lines[:, 1:], expected, atol=tolerance * expected.std(), rtol=0)
        return tokens, expected

    def check_greedy(self, length, count, *words):
        tokens, expected = self.generate(length, "--type", "f32", "--tokens", count, *words)
        self.assertEqual(len(tokens), count)
        self.assertEqual(tokens, expected.argmax(1).tolist())


class Cpu(Checkpoints):
    def test_a_long_prompt_with_llama_3s_rotation(self):
        self.save(rope_scaling=LLAMA3 | {"original_max_position_embeddings": 64})
        self.check_greedy(270, 32)

    def test_tied_embeddings_and_biases_in_shards_of_two_types(self):
        rope = {"rope_type": "linear", "factor": 2, "rope_theta": 90}
        self.save(
            biases=("q_proj", "k_proj", "v_proj"), model_type="qwen2", tie_word_embeddings=True, rope_parameters=rope
        )
        (self.folder / "model.safetensors").unlink()
        shards = {name: ("F16", "F32")[i % 2] for i, name in enumerate(self.weights)}
        for dtype in ("F16", "F32"):
            own = {name: values for name, values in self.weights.items() if shards[name] == dtype}
            model.save_weights(self.folder / dtype, own, dtype)
        (self.folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
        self.check_greedy(1, 8)

    def test_a_window(self):
        self.save(model_type="mistral", sliding_window=5)
        self.check_greedy(9, 8)

    def test_it_ends_with_a_stop_token(self):
        self.save()
        tokens, _ = self.generate(9, "--type", "f32")
        (self.folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [500, tokens[3]]}))
        self.assertEqual(self.generate(9, "--type", "f32")[0], tokens[: tokens.index(tokens[3]) + 1])

    def test_draws_follow_the_seed_and_stay_among_the_likeliest(self):
        self.save()
        runs = [self.generate(9, "--type", "f32", "--temperature", 2, "--top-k", 3, "--seed", n) for n in (1, 1, 2)]
        self.assertEqual(runs[0][0], runs[1][0])
        self.assertNotEqual(runs[0][0], runs[2][0])
        self.assertEqual({int((row > row[token]).sum()) for token, row in zip(*runs[0], strict=True)}, {0, 1, 2})


class Step(Checkpoints):
    @mock.patch.dict(os.environ, TILEC_NUM_THREADS="4")
    def test_a_cache_in_two_parts_with_a_window(self):
        self.save(model_type="mistral", sliding_window=300, max_position_embeddings=600, tie_word_embeddings=True)
        self.check_greedy(500, 20, "--step", 3)

    def test_guesses_save_steps_and_change_no_token(self):
        self.save()
        for drawing in (), ("--temperature", 2, "--top-k", 2):
            words = ("--type", "f32", "--tokens", 200, *drawing)
            self.assertEqual(self.generate(9, *words, "--step", 4)[0], self.generate(9, *words)[0])
        report = self.start(1, "--type", "f32", "--tokens", 200, "--step", 4, "--speed").stderr
        self.assertIn(int(re.search(r"(\d+) passes", report)[1]), range(51, 200))

    def test_virtual_ranks(self):
        self.save()
        self.check_greedy(9, 12, "--ranks", 2, "--step", 2)


class Schedule(unittest.TestCase):
    def test_on_hopper_the_step_is_one_launch_whose_weights_come_early(self):
        sizes = ["D=2048", "F=8192", "H=32", "G=8", "E=64"]  # of Llama-3.2-1B
        environment = os.environ | {"TILEC_NVRTC": os.devnull}  # the toolchain adds only time
        for file, *words in ("llama_step.tile", "M=1"), ("llama_step.tile", "M=4"), ("llama_ranks.tile", "M=1", "R=1"):
            with self.subTest(file=file, words=words):
                defines = [f"-D{word}" for word in (*sizes, *words)]
                command = [TILEC, "explain", STEP_SOURCE / file, "-k", "step", "-t", "cuda:sm_90a", "--json", *defines]
                (kernel,) = json.loads(subprocess.check_output(command, env=environment))["kernels"]
                self.assertEqual(len(kernel["functions"]), 1)
                remarks = "\n".join(remark["message"] for remark in kernel["remarks"])
                for weights in "Attention", "Output", "Gate", "Up", "Down", "Head":
                    stages = re.search(f"{weights} comes by TMA from a producer warp, (\\d+) stages", remarks)
                    self.assertGreaterEqual(int(stages[1]), 4)  # of 32 KB each


class Mpi(Checkpoints):
    """With Open MPI, on this machine's shared memory and loopback alone."""

    def setUp(self):
        super().setUp()
        mpirun, program = shutil.which("mpirun.openmpi"), LLAMA.with_name("llama_mpi")
        if not mpirun or not program.exists():
            self.skipTest("Open MPI or its headers are not installed")
        local = "--mca pml ob1 --mca btl self,vader --mca osc sm --mca oob_tcp_if_include lo"
        self.program = (mpirun, "--allow-run-as-root", "--oversubscribe", *local.split(), "-n", "2", program)

    def test_two_processes(self):
        self.save()
        self.check_greedy(9, 12, "--step", 2)


class Sim(Checkpoints):
    target = "sim:sm_90a"

    def test_f32(self):
        self.save()
        self.check_greedy(21, 3)

    def test_the_step(self):
        self.save()
        self.check_greedy(5, 3, "--step", 4)

    def test_virtual_ranks(self):
        self.save(num_hidden_layers=1)
        self.check_greedy(1, 2, "--ranks", 2)


class Cuda(Checkpoints):
    target = os.getenv("TILEC_LLAMA_TARGET", "cuda")

    def test_f32(self):
        self.save()
        self.check_greedy(270, 32)

    def test_bf16(self):
        self.save()
        self.assertEqual(len(self.generate(270, tolerance=0.25)[0]), 32)

    def test_the_step(self):
        self.save()
        self.check_greedy(270, 32, "--step", 4)
        self.assertEqual(len(self.generate(270, "--step", 1, tolerance=0.25)[0]), 32)

    def test_virtual_ranks(self):
        self.save()
        self.check_greedy(9, 12, "--ranks", 2)


class Refusals(Checkpoints):
    target = "interp"

    def refuses(self, cause, *words):
        run = self.start(*words)
        self.assertEqual((run.returncode, run.stdout), (1, ""))
        self.assertIn(cause, run.stderr)

    def test_requests(self):
        self.refuses("no config.json", 1)
        self.save()
        self.refuses("at least one token")
        self.refuses("a token must be a number", "one")
        self.refuses("outside the vocabulary of 101", 101)
        self.refuses("pass the model's 400 positions", 1, "--tokens", 400)
        self.refuses("--tokens needs a value", 1, "--tokens")
        self.refuses("--type must be", 1, "--type", "i8")

    def test_what_the_step_cannot_run(self):
        self.save()
        self.refuses("--step must be from 1 to 4", 1, "--step", 5)
        self.refuses("3 ranks cannot share 2 key heads", 1, "--ranks", 3)
        self.refuses("cannot read nowhere/llama_step.tile", 1, "--step", 1, "--source", "nowhere")
        self.save(head_dim=24)
        self.refuses("heads must be multiples of 16", 1, "--step", 1)
        self.save(biases=("k_proj",))
        self.refuses("k_proj has a bias", 1, "--step", 1)

    def test_other_architectures(self):
        self.save()
        for cause, change in {
            '"gemma"': {"model_type": "gemma"},
            '"yarn"': {"rope_scaling": {"type": "yarn", "factor": 4}},
            "hidden_act": {"hidden_act": "gelu"},
            "hidden_size": {"hidden_size": 0.5},
            "gate_proj.weight does not have the 64 by 72": {"intermediate_size": 64},
            "no model.layers.2.input_layernorm": {"num_hidden_layers": 3},
        }.items():
            self.configure(**change)
            self.refuses(cause, 1)

    def test_damaged_weights(self):
        self.save("F64")
        self.refuses("is F64", 1)
        self.weights["model.norm.weight"][3] = np.nan
        model.save_weights(self.folder / "model.safetensors", self.weights, "F32")
        self.refuses("not finite", 1)
        os.truncate(self.folder / "model.safetensors", 5000)
        self.refuses("model.safetensors", 1)


result = unittest.main(argv=[sys.argv[0], *sys.argv[2:]], exit=False).result
sys.exit(1 if not result.wasSuccessful() else SKIPPED if len(result.skipped) == result.testsRun else 0)
