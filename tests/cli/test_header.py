"""`--header` and `--depfile` as a user meets them. tests/launcher compares launches with libtilec's."""

import os
import subprocess
from pathlib import Path

from harness import GEMM, CommandTest, main

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wcast-qual", "-Werror"]
SCALE = """typedef f32 T;
kernel scale(const T I[errno], out T class[errno], T module = 2, bf16 unix = 0.5) {
    require(errno != 2, "%s \\"two\\" */ ??/ é launcher_ \\\\");
    print("100% host", errno, unix);
    grid (i : errno) {
        class[i] = I[i] * module;
        if (i == 2)
            print("block", i, module);
    }
}"""
CALLER = """#include <errno.h>
#include "as_float.h"
#include "2 é int.h"
#include "as_float.h"
int main() {
    as_float_module *floats;
    k2_int_module *ints;
    char *message = nullptr;
    float x[] = {1, 2, 3}, y[3];
    int32_t i[] = {4, 5, 6, 7}, j[4];
    int64_t backwards[] = {-1};
    if (as_float_module_open(&floats, &message) || k2_int_module_open(&ints, &message) ||
        as_float_scale(floats, {x, {3}, nullptr}, {y, {3}, nullptr}, 1.5, 1.01, nullptr, &message) ||
        k2_int_scale(ints, {i + 3, {4}, backwards}, {j, {4}, nullptr}, -2, 0, nullptr, &message))
        return puts(message);
    printf("%g %g %d %d\\n", y[0], y[2], j[0], j[3]);
    for (int64_t n = 1; n <= 2; n++) {
        int status = as_float_scale(floats, {x, {2}, nullptr}, {y, {n}, nullptr}, 1, 1, nullptr, &message);
        printf("%d %s\\n", status, message);
        free(message);
    }
    as_float_module_close(floats);
    k2_int_module_close(ints);
}"""

TWO_GRIDS = """kernel k(out f32 Y[N]) {
    global f32 w[N];
    [[threads(64)]] grid (i : N) w[i] = i;
    [[threads(128), persistent]] grid (i : N) { assert(i >= 0 && w[i] >= 0); Y[i] = w[N - 1 - i]; }
}"""
HIP_CALLER = """#include "k.h"
extern int current_gpu;
int main(void) {
    static float y[128];
    k_module *module;
    k_options options = {(void *)16, NULL, 0, NULL};
    if (k_module_open(&module, NULL))
        return 1;
    current_gpu = 0;
    k_status status = k_k(module, (k_f32_1d){y + 1, {100}, NULL}, &options, NULL);
    k_module_close(module);
    return status != K_OK || current_gpu != 0;
}
"""


class Header(CommandTest):
    def compile(self, compiler: str, *words: object) -> None:
        run = subprocess.run([compiler, *STRICT, *words], cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stderr)

    def test_two_builds_of_a_kernel_run_from_cpp_with_no_library(self) -> None:
        source = self.write("new\nline\\", SCALE).name
        self.need(source, "-t", "cpu", "-o", "a.o", "--header", "as_float.h")
        self.succeeds(source, "-D", "T=i32", "-o", "b.o", "--header", "2 é int.h")
        self.write("main.cpp", CALLER)
        self.compile("c++", "-std=c++11", "main.cpp", "a.o", "b.o", "-pthread")
        self.assertEqual(
            subprocess.check_output(self.folder / "a.out", encoding="utf-8").splitlines(),
            [
                *("100% host 3 1.00781", "block 2 1.5", "100% host 4 0", "block 2 -2", "1.5 4.5 -14 -8"),
                "2 argument 'class' of scale has extent 1 on axis 0, "
                "but is declared with errno, which is 2 (errno = 2)",
                "2 new",
                'line\\:3:5: error: requirement failed: %s "two" */ ??/ é launcher_ \\ (errno = 2)',
            ],
        )

    def test_a_header_does_not_link_with_another_build(self) -> None:
        self.write("k.tile", SCALE)
        self.need("k.tile", "-t", "cpu", "-o", "old.o", "--header", "k.h")
        self.succeeds("k.tile", "-D", "T=f64", "-o", "new.o", "--header", "k.h")
        self.write("main.c", '#include "k.h"\nint main(void) { k_module *m; return (int)k_module_open(&m, NULL); }\n')
        self.compile("cc", "-std=c99", "-c", "main.c")
        self.compile("cc", "main.o", "new.o", "-pthread")
        run = subprocess.run(["cc", "main.o", "old.o", "-pthread"], cwd=self.folder, capture_output=True, text=True)
        self.assertIn("undefined", run.stderr.lower())

    def test_a_gpu_header_stands_alone_and_reports_a_missing_driver(self) -> None:
        self.write("k.tile", SCALE + "kernel nothing() {}")
        self.need("k.tile", "--header", "k.h")
        main = "k_module *m; char *s; return k_module_open(&m, &s) == K_ERROR_UNAVAILABLE ? puts(s) < 0 : 1;"
        self.write("main.c", f'#include "k.h"\nint main(void) {{ {main} }}\n')
        self.compile("c++", "-std=c++11", "-xc++", "-fsyntax-only", "main.c")
        self.compile("cc", "-std=c99", "main.c", "-ldl", "-lm")
        said = subprocess.check_output(self.folder / "a.out", env=os.environ | {"TILEC_CUDA_DRIVER": "./absent.so"})
        self.assertIn(b"there is no NVIDIA driver", said)

    def test_what_a_hip_header_asks_of_the_runtime(self) -> None:
        self.write("k.tile", TWO_GRIDS)
        self.need("k.tile", "-t", "hip:gfx942", "--header", "k.h")
        self.write("main.c", HIP_CALLER)
        runtime = self.folder / "runtime.so"
        self.compile("cc", "-shared", "-fPIC", Path(__file__).with_name("recording_hip.c"), "-o", runtime)
        self.compile("c++", "-std=c++11", "-xc++", "-fsyntax-only", "-include", "k.h", os.devnull)
        self.compile("cc", "-std=c99", "main.c", runtime, "-ldl", "-lm")
        environment = os.environ | {"TILEC_HIP_DRIVER": str(runtime)}
        self.assertEqual(
            subprocess.check_output(self.folder / "a.out", env=environment, text=True).splitlines(),
            [
                *("allocate 512 0x10", "tile_k_general0_0 100 x 64 0x10 on 1", "tile_k_general0_1 8 x 128 0x10 on 1"),
                *("free 0x100 0x10", "synchronize", "unload", "free cells"),
            ],
        )

    def test_what_cannot_have_a_header(self) -> None:
        self.fails(2, "add -o NAME.o", GEMM, "-t", "cpu", "--header", "k.h")
        self.fails(2, "cannot launch a .cu", GEMM, "-o", "k.cu", "--header", "k.h")
        self.fails(2, "not 'interp'", GEMM, "-t", "interp", "--header", "k.h")
        self.fails(1, "would both be written", GEMM, "-o", "k.ptx", "--header", "./k.ptx")
        self.write("k.tile", "kernel options() {}")
        self.need("k.tile", "-o", "k.ptx")
        self.fails(1, "rename the kernel 'options'", "k.tile", "-o", "k.ptx", "--header", "k.h")

    def test_a_depfile_lists_imports_and_never_replaces_one(self) -> None:
        self.write("k.tile", 'import "a $#.inc"; kernel k(out i32 Y[N]) {}')
        self.write("a $#.inc", "const N = 2;")
        self.succeeds("k.tile", "-o", "k k.tir", "--depfile", "k.d")
        folder = str(self.folder.resolve()).replace(" ", "\\ ")
        rule = f"k\\ k.tir: {folder}/k.tile \\\n  {folder}/a\\ $$\\#.inc\n"
        self.assertEqual((self.folder / "k.d").read_text(encoding="utf-8"), rule)
        self.fails(1, "would overwrite the input", "k.tile", "-o", "k.tir", "--depfile", "a $#.inc")


if __name__ == "__main__":
    main()
