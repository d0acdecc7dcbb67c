// Times GEMM fused with reduce-scatter beside the two in turn, on virtual ranks of one device. Each
// rank owns M rows of the result, and has K of the sum. The inputs are random, since a GPU runs
// faster on zeros. The exit status is 77 if the target is not here.
//
//   bench_fused_ranks TARGET RANKS M N K      from the project's root
#include "support/clock.h"
#include "tilec.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS = 8, MOST_PARAMETERS = 16, FEW_CALLS = 2, MORE_CALLS = 22, ROUNDS = 5 };
enum { SKIPPED = 77 };

typedef struct {
    tilec_device *device;
    tilec_kernel *kernel;
    int ranks, count;
    tilec_inferred inferred[MOST_PARAMETERS];
    tilec_argument arguments[MOST_RANKS][MOST_PARAMETERS];
    char *message;
} Bench;

static void need(const Bench *bench, tilec_status status) {
    if (status == TILEC_OK)
        return;
    fprintf(stderr, "%s\n", bench->message);
    exit(status == TILEC_ERROR_UNAVAILABLE && !getenv("TILEC_REQUIRE_GPU") ? SKIPPED : 1);
}

static void give(Bench *bench, const char *name, int64_t value) {
    for (int rank = 0; rank < bench->ranks; rank++)
        bench->arguments[rank][tilec_kernel_find_parameter(bench->kernel, name)] =
            tilec_integer_argument(value);
}

// Values of bf16 from 0.5 to 2, of either sign.
static void fill_at_random(Bench *bench, void *memory, size_t bytes) {
    uint16_t *values = malloc(bytes + 1);
    if (!values)
        abort();
    uint32_t state = 1;
    for (size_t i = 0; i < bytes / sizeof *values; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = (uint16_t)(0x3f00 | (state >> 16 & 0x80ff));
    }
    need(bench, tilec_copy(bench->device, memory, values, bytes, NULL, &bench->message));
    free(values);
}

static tilec_argument make_tensor(Bench *bench, int index) {
    const tilec_parameter *parameter = tilec_kernel_parameter(bench->kernel, index);
    const int64_t *shape = bench->inferred[index].shape;
    size_t bytes = (size_t)tilec_dense_layout(parameter->type, parameter->rank, shape, NULL);
    void *memory = NULL;
    need(bench, tilec_allocate(bench->device, bytes, &memory, &bench->message));
    if (parameter->kind == TILEC_PARAMETER_CONST)
        fill_at_random(bench, memory, bytes);
    else
        need(bench, tilec_fill(bench->device, memory, 0, bytes, NULL, &bench->message));
    return tilec_tensor_argument(memory, parameter->type, parameter->rank, shape, NULL);
}

static void make_tensors(Bench *bench) {
    give(bench, "me", 0);
    need(bench, tilec_infer(bench->kernel, bench->arguments[0], bench->count, bench->inferred,
                            &bench->message));
    for (int i = 0; i < bench->count; i++) {
        const tilec_parameter *parameter = tilec_kernel_parameter(bench->kernel, i);
        for (int rank = 0; rank < bench->ranks; rank++) {
            bool is_shared = rank > 0 && parameter->role == TILEC_ROLE_SYMMETRIC;
            if (parameter->role == TILEC_ROLE_RANK)
                bench->arguments[rank][i] = tilec_integer_argument(rank);
            else if (parameter->kind <= TILEC_PARAMETER_OUT)
                bench->arguments[rank][i] =
                    is_shared ? bench->arguments[0][i] : make_tensor(bench, i);
        }
    }
    int flat = tilec_kernel_find_parameter(bench->kernel, "Flat");
    for (int rank = 0; flat > 0 && rank < bench->ranks; rank++)
        bench->arguments[rank][flat].as.tensor.data =
            bench->arguments[rank][flat - 1].as.tensor.data;
}

static double best_seconds(Bench *bench, int calls) {
    const tilec_argument *lists[MOST_RANKS];
    for (int rank = 0; rank < bench->ranks; rank++)
        lists[rank] = bench->arguments[rank];
    give(bench, "calls", calls);
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = clock_seconds();
        need(bench, tilec_launch_ranks(bench->kernel, bench->ranks, lists, bench->count, NULL,
                                       &bench->message));
        double seconds = clock_seconds() - start;
        best = round == 0 || seconds < best ? seconds : best;
    }
    return best;
}

int main(int count, char **words) {
    static const char *const sizes[] = {"R", "M", "N", "K"};
    Bench bench = {.ranks = count == 6 ? (int)strtol(words[2], NULL, 10) : 0};
    if (bench.ranks < 1 || bench.ranks > MOST_RANKS) {
        fprintf(stderr, "usage: %s TARGET RANKS M N K, with up to %d ranks\n", words[0],
                MOST_RANKS);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    tilec_module *module = NULL;
    need(&bench, tilec_device_open(words[1], NULL, &bench.device, &bench.message));
    need(&bench,
         tilec_compile_file(bench.device, "bench/fused_ranks.tile", NULL, &module, &bench.message));
    for (int k = 0; k < tilec_module_kernel_count(module); k++) {
        bench = (Bench){bench.device, tilec_module_kernel(module, k), .ranks = bench.ranks};
        bench.count = tilec_kernel_parameter_count(bench.kernel);
        for (int i = 0; i < 4; i++)
            give(&bench, sizes[i], strtol(words[2 + i], NULL, 10));
        make_tensors(&bench);
        // The difference leaves out what it costs to start the ranks.
        double few = best_seconds(&bench, FEW_CALLS);
        double each = (best_seconds(&bench, MORE_CALLS) - few) / (MORE_CALLS - FEW_CALLS);
        printf("%s on %d ranks of %s, M=%s N=%s K=%s: %.1f us a call\n",
               tilec_kernel_name(bench.kernel), bench.ranks,
               tilec_device_describe(bench.device)->name, words[3], words[4], words[5], each * 1e6);
    }
    return 0;
}
