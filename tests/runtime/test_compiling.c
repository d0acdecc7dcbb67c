// The whole CUDA path, through the real passes and NVRTC to the stand-in driver.
#include "support.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 8, LAUNCHES_EACH = 200 };

static alignas(256) float x[4096], y[4096];

// The label tries each way in which text could end a C string, a JSON string or a format.
static const char twice[] = "kernel float4(const f32 X[M, N], out f32 Y[M, N]) {\n"
                            "    print(\"é \\\"%n\\\\ ?\?/ */\", M);\n"
                            "    grid (m : M) Y[m, 0 +: 64] = 2 * X[m, 0 +: 64];\n"
                            "}\n";

static tilec_status launch(tilec_module *module, int rows, int columns, char **text) {
    return tilec_launch(
        tilec_module_kernel(module, 0),
        ARGUMENTS(MATRIX(x, TILEC_F32, rows, columns), MATRIX(y, TILEC_F32, rows, columns)), NULL,
        text);
}

static const char *const host_programs[] = {
    "int a = 0, b = 1;\n"
    "for (i : n) { int t = a; a = b; b = t + b; print(\"step\", i, a); }\n"
    "print(\"fibonacci\", a, b);",
    "int a = 1, b = 2;\n"
    "for (i : 2 .. n) { int t = a; a = b; b = t; }\n"
    "print(\"swapped\", a, b);",
    "int steps = 0, v = n + 1;\n"
    "while (v != 1) { v = v % 2 == 0 ? v / 2 : 3 * v + 1; steps++; if (steps > 9) break; }\n"
    "print(\"collatz\", steps, v);",
    "for (i : n) for (int j = 0; j < i; j += 2) { if (j == 2) continue; print(\"at\", i, j); }",
    "if (n > 3) { print(\"large\"); return; } else if (n > 0) print(\"small\");\n"
    "print(\"end\", n / (n - 1), cdiv(-n, 2));",
    "f32 v = sqrt((f32)n) + 0.1;\n"
    "print(\"casts\", (bf16)v, (i8)(n * 100), bitcast(u32, v), (u64)-n, (f64)v, v > 2);",
    "print(\"before\"); assert(n != 6); global f32 room[n]; print(\"after\");",
};

START_TEST(host_code_means_what_the_interpreter_says) {
    char source[512];
    char expected[sizeof printed];
    snprintf(source, sizeof source, "kernel k(int n) {\n%s\n}", host_programs[_i]);
    tilec_kernel *reference = compile_kernel(open_device("interp"), source);
    tilec_kernel *kernel = compile_kernel(open_device("cuda"), source);
    for (int n = 0; n < 8; n++) {
        printed[0] = '\0';
        tilec_argument argument = tilec_integer_argument(n);
        tilec_status status = tilec_launch(reference, &argument, 1, NULL, NULL);
        memcpy(expected, printed, sizeof expected);
        printed[0] = '\0';
        expect_status(tilec_launch(kernel, &argument, 1, NULL, &message), status, "", __LINE__);
        ck_assert_str_eq(printed, expected);
    }
}
END_TEST

START_TEST(variants_are_compiled_once_even_in_a_capture) {
    tilec_module *module = compile(open_device("cuda"), twice);
    stand_in.capturing = true;
    for (int rows = 0; rows < 5; rows++)
        SUCCEEDS(launch(module, rows, 64, &message));
    ck_assert(stand_in.loads == 1 && stand_in.launches == 4);
    for (int i = 0; i < 4; i++)
        SUCCEEDS(launch(module, 3, 63 + i % 2, &message));
    ck_assert(stand_in.loads == 2 && stand_in.ptx_loads == 0);
    ck_assert_int_eq(inspect_times(module).variants + inspect_times(module).cached_variants, 2);
}
END_TEST

START_TEST(an_older_target_runs_through_ptx) {
    SUCCEEDS(launch(compile(open_device("cuda:sm_80"), twice), 2, 64, &message));
    ck_assert_int_eq(stand_in.ptx_loads, 1);
}
END_TEST

static void *launch_many(void *module) {
    for (int i = 0; i < LAUNCHES_EACH; i++)
        if (launch(module, 1 + i % 5, 63 + i % 2, NULL) != TILEC_OK)
            return module;
    return NULL;
}

static void ignore_line(void *context, const char *line) {
    (void)context;
    (void)line;
}

START_TEST(threads_share_a_kernel) {
    tilec_device_options options = {.size = sizeof options, .print = ignore_line};
    tilec_device *device = NULL;
    SUCCEEDS(tilec_device_open("cuda", &options, &device, &message));
    tilec_module *module = compile(device, twice);
    tilec_device_close(device);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, launch_many, module), 0);
    for (int i = 0; i < THREADS; i++) {
        void *failed = NULL;
        pthread_join(threads[i], &failed);
        ck_assert_ptr_null(failed);
    }
    ck_assert(stand_in.loads == 2 && stand_in.launches == THREADS * LAUNCHES_EACH);
}
END_TEST

static tilec_module *load(const char *target, const void *data, size_t bytes) {
    tilec_module *module = NULL;
    SUCCEEDS(tilec_load_memory(open_device(target), data, bytes, &module, &message));
    return keep_module(module);
}

static void expect_function(const char *name, const CudaLaunchConfig *config, void **arguments) {
    (void)arguments;
    ck_assert_ptr_nonnull(strstr(name, config->grid[0] == 2 ? "usual" : "general"));
}

START_TEST(a_built_module_needs_no_compiler) {
    void *data = NULL;
    size_t bytes = 0;
    SUCCEEDS(tilec_emit(compile(NULL, twice), _i ? "ptx" : "cubin", NULL, &data, &bytes, &message));
    setenv("TILEC_NVRTC", "no-such-folder/libnvrtc.so", 1);
    tilec_module *module = load("cuda", data, bytes);
    stand_in.on_launch = expect_function;
    SUCCEEDS(launch(module, 2, 64, &message));
    SUCCEEDS(launch(module, 3, 63, &message));
    ck_assert(stand_in.loads == 1 && stand_in.ptx_loads == _i && stand_in.launches == 2);
    ck_assert_str_eq(printed, "é \"%n\\ ?\?/ */ 2\né \"%n\\ ?\?/ */ 3\n");

    x[64] = 21;
    SUCCEEDS(launch(load("interp", data, bytes), 2, 64, &message));
    ck_assert_float_eq(y[64], 42);

    stand_in.capability = 89;
    module = load("cuda", data, bytes);
    FAILS(launch(module, 2, 64, &message), TILEC_ERROR_UNAVAILABLE, "TILEC_NVRTC=no-such-folder");
    unsetenv("TILEC_NVRTC");
    stand_in.on_launch = NULL;
    SUCCEEDS(launch(module, 2, 64, &message));

    for (size_t kept = 0; kept < bytes; kept += 1 + (bytes - kept) / 8)
        if (_i == 0 || kept < 1000)
            FAILS(tilec_load_memory(NULL, data, kept, &module, &message), TILEC_ERROR_MODULE, "");
    tilec_free(data);
}
END_TEST

START_TEST(formats_and_targets) {
    tilec_module *module = compile(NULL, twice);
    char *texts[2];
    size_t bytes = 0;
    for (int i = 0; i < 2; i++)
        SUCCEEDS(tilec_emit(module, "cu", NULL, (void **)&texts[i], &bytes, &message));
    ck_assert(strcmp(texts[0], texts[1]) == 0 && strlen(texts[0]) == bytes);
    ck_assert_ptr_nonnull(strstr(texts[0], "tilec-module"));
    tilec_free(texts[0]);
    tilec_free(texts[1]);
    void *data = NULL;
    FAILS(tilec_emit(module, "exe", NULL, &data, &bytes, &message), TILEC_ERROR_ARGUMENT, "'exe'");
    tilec_emit_options options = {.size = sizeof options, .target = "interp"};
    FAILS(tilec_emit(module, "cubin", &options, &data, &bytes, &message), TILEC_ERROR_TARGET,
          "interp makes no .cubin");
}
END_TEST

START_TEST(explanations_have_the_figures_of_ptxas) {
    Explanation explanation;
    SUCCEEDS(inspect_explain(compile_kernel(NULL, twice), &(ExplainOptions){.dump_after = "all"},
                             &explanation, &message));
    ck_assert_int_eq(explanation.functions.count, 1);
    const FunctionReport *function = &explanation.functions.items[0];
    ck_assert(function->registers > 0 && function->spill_store_bytes == 0);
    ck_assert(strstr(explanation.text, function->name) && strstr(explanation.dump, "launch"));
    explanation_release(&explanation);
}
END_TEST

static char grids_launched[16];

static void note_grid(const char *name, const CudaLaunchConfig *config, void **arguments) {
    (void)config;
    (void)arguments;
    grids_launched[strlen(grids_launched)] = name[strlen(name) - 1];
}

START_TEST(virtual_ranks_queue_their_grids_abreast) {
    static const char source[] = "kernel f(f32 X[M, N]) ranks (me : R) {"
                                 "    grid (m : M) X[m, 0] = 1;"
                                 "    grid (m : me) X[m, 1] = 2;"
                                 "    grid (m : M) X[m, 2] = 3;"
                                 "    if (me == 1) grid (m : M) X[m, 3] = 4; }";
    tilec_kernel *kernel = tilec_module_kernel(compile(open_device("cuda"), source), 0);
    const tilec_argument own[] = {MATRIX(x, TILEC_F32, 4, 64)};
    const tilec_argument *lists[] = {own, own, own};
    stand_in.on_launch = note_grid;
    SUCCEEDS(tilec_launch_ranks(kernel, 3, lists, 1, NULL, &message));
    ck_assert_str_eq(grids_launched, "000112223");
}
END_TEST

Suite *test_suite(void) {
    skip_without_nvrtc();
    Suite *suite = suite_create("compiling");
    TCase *tests = add_case(suite, "nvrtc");
    tcase_add_loop_test(tests, host_code_means_what_the_interpreter_says, 0,
                        COUNT_OF(host_programs));
    tcase_add_test(tests, variants_are_compiled_once_even_in_a_capture);
    tcase_add_test(tests, an_older_target_runs_through_ptx);
    tcase_add_test(tests, threads_share_a_kernel);
    tcase_add_loop_test(tests, a_built_module_needs_no_compiler, 0, 2);
    tcase_add_test(tests, virtual_ranks_queue_their_grids_abreast);
    tcase_add_test(tests, formats_and_targets);
    tcase_add_test(tests, explanations_have_the_figures_of_ptxas);
    return suite;
}
