// The NVIDIA targets. Limits are from the CUDA C++ Programming Guide, "Technical Specifications per
// Compute Capability".
#include "backends/cuda/cuda.h"

#include <string.h>

#define OF(type) (1U << ELEMENT_##type)

// PTX ISA, "Matrix Fragments for mma.m16n8k16" and its kin, with `e` elements in a register.
// clang-format off
#define SUMS_16x8 {{{1, 2, 1}, {0, 2, 8}}, {{1, 4, 2}, {0, 8, 1}}}
#define SHAPE_16x8(e)                                                                              \
    .m = 16, .n = 8, .k = 8 * (e),                                                                 \
    .a = {{{1, e, 1}, {0, 2, 8}, {1, 2, 4L * (e)}}, {{1, 4, e}, {0, 8, 1}}},                       \
    .b = {{{0, e, 1}, {0, 2, 4L * (e)}}, {{0, 4, e}, {1, 8, 1}}},                                  \
    .c = SUMS_16x8
#define MMA(types, e) {"mma.sync", types, SHAPE_16x8(e), .widest = 8, .warps = 1}
#define WGMMA(types, e)                                                                            \
    {"wgmma", types, SHAPE_16x8(e), .widest = 256, .warps = 4, .async = true, .any_major = (e) == 2, .subtracts = true}

static const MatrixInstruction mma_f64 = {
    "mma.sync", OF(F64), .m = 8, .n = 8, .k = 4, .widest = 8, .warps = 1,
    .a = {.lanes = {{1, 4, 1}, {0, 8, 1}}},
    .b = {.lanes = {{0, 4, 1}, {1, 8, 1}}},
    .c = {{{1, 2, 1}}, {{1, 4, 2}, {0, 8, 1}}}};

// The order of K is free if both operands have the same. Over two steps, a lane can read 16 bytes.
static const MatrixInstruction mma_half_in_runs = {
    "mma.sync", OF(F16) | OF(BF16), .m = 16, .n = 8, .k = 32, .widest = 8, .warps = 1, .parts = 2,
    .a = {{{1, 2, 1}, {0, 2, 8}, {1, 4, 2}}, {{1, 4, 8}, {0, 8, 1}}},
    .b = {{{0, 8, 1}}, {{0, 4, 8}, {1, 8, 1}}},
    .c = SUMS_16x8};
// clang-format on

static const MatrixInstruction mma_half = MMA(OF(F16) | OF(BF16), 2);
static const MatrixInstruction mma_tf32 = MMA(OF(TF32), 1);
static const MatrixInstruction mma_int8 = MMA(OF(I8) | OF(U8), 4);
static const MatrixInstruction mma_fp8 = MMA(OF(E4M3) | OF(E5M2), 4);
// Where the hardware has no such instruction. ptxas 13.0 would stand in for it on sm_90 and sm_100,
// but gives wrong sums when a register is a constant.
static const MatrixInstruction mma_fp8_widened = {"mma.sync",    OF(E4M3) | OF(E5M2),
                                                  SHAPE_16x8(4), .widest = 8,
                                                  .warps = 1,    .widened = ELEMENT_F16};
static const MatrixInstruction wgmma_half = WGMMA(OF(F16) | OF(BF16), 2);
static const MatrixInstruction wgmma_tf32 = WGMMA(OF(TF32), 1);
static const MatrixInstruction wgmma_fp8 = WGMMA(OF(E4M3) | OF(E5M2), 4);
// The integer form has every multiple of 16 columns, and only the smallest odd multiples of 8.
static const MatrixInstruction wgmma_int8 = {"wgmma",       OF(I8) | OF(U8),      SHAPE_16x8(4),
                                             .widest = 256, .even_columns = true, .warps = 4,
                                             .async = true};

// PTX ISA, "Block Scaling for mma.sync", with the thread and byte selectors at 0.
// clang-format off
#define SCALES(type, bytes, ...)                                                                   \
    &(const Scaling){ELEMENT_##type, bytes, __VA_ARGS__,                                           \
        .a = {{{1, 32 / (bytes), 1}}, {{0, 2, 8}, {COPIES, 2, 0}, {0, 8, 1}}},                     \
        .b = {{{0, 32 / (bytes), 1}}, {{COPIES, 4, 0}, {1, 8, 1}}}}
#define MX_SCALES(bytes) .scaling = SCALES(E8M0, bytes, .is_unsigned = false)
#define MXFP4 OF(E2M1), SHAPE_16x8(4), .in_pairs = true, MX_SCALES(16)
#define NVFP4 OF(E2M1), SHAPE_16x8(4), .in_pairs = true, .scaling = SCALES(E4M3, 8, .is_unsigned = true)
// clang-format on
static const MatrixInstruction mma_mxfp4 = {"mma.sync kind::mxf4", MXFP4, .widest = 8, .warps = 1};
static const MatrixInstruction mma_nvfp4 = {"mma.sync kind::mxf4nvf4", NVFP4, .widest = 8,
                                            .warps = 1};
static const MatrixInstruction mma_mxfp8 = {"mma.sync kind::mxf8f6f4",
                                            OF(E4M3) | OF(E5M2) | OF(E3M2) | OF(E2M3),
                                            SHAPE_16x8(4),
                                            MX_SCALES(32),
                                            .widest = 8,
                                            .warps = 1};
static const MatrixInstruction *const scaled_mma[] = {&mma_mxfp4, &mma_nvfp4, &mma_mxfp8, NULL};

// PTX ISA, "tcgen05.mma", with 128 rows or 64. The sums reach registers as those of mma.sync do.
// clang-format off
#define TCGEN05(rows, kind, types, e, ...)                                                         \
    &(const MatrixInstruction){"tcgen05.mma" kind, types, .m = (rows) / 4, .k = 8 * (e),           \
        .c = SUMS_16x8, .widest = 256, .warps = 4, .async = true, .any_major = (e) == 2,           \
        .tensor_memory = true, __VA_ARGS__}
#define TCGEN05_DENSE(types, e, even)                                                              \
    TCGEN05(128, "", types, e, .n = 16), TCGEN05(64, "", types, e, .n = 8, .even_columns = (even))
// Scales lie in groups of 32 columns.
#define TCGEN05_SCALED(kind, types, pairs, ...)                                                    \
    TCGEN05(128, " kind::" kind, types, 4, .n = 32, .in_pairs = (pairs),                          \
            .scaling = &(const Scaling){__VA_ARGS__})
static const MatrixInstruction *const scaled_tcgen05[] = {
    TCGEN05_SCALED("mxf4", OF(E2M1), true, ELEMENT_E8M0, .block = 16),
    TCGEN05_SCALED("mxf4nvf4", OF(E2M1), true, ELEMENT_E4M3, .block = 8, .is_unsigned = true),
    TCGEN05_SCALED("mxf8f6f4", OF(E4M3) | OF(E5M2), false, ELEMENT_E8M0, .block = 32),
    NULL};
// clang-format on

#define AMPERE &mma_half, &mma_half_in_runs, &mma_tf32, &mma_int8, &mma_f64
static const MatrixInstruction *const ampere[] = {AMPERE, &mma_fp8_widened, NULL};
static const MatrixInstruction *const ada[] = {AMPERE, &mma_fp8, NULL};
static const MatrixInstruction *const hopper[] = {
    &wgmma_half, &wgmma_tf32, &wgmma_int8, &wgmma_fp8, AMPERE, &mma_fp8_widened, NULL};
static const MatrixInstruction *const blackwell[] = {TCGEN05_DENSE(OF(F16) | OF(BF16), 2, false),
                                                     TCGEN05_DENSE(OF(TF32), 1, false),
                                                     TCGEN05_DENSE(OF(I8) | OF(U8), 4, true),
                                                     TCGEN05_DENSE(OF(E4M3) | OF(E5M2), 4, false),
                                                     AMPERE,
                                                     &mma_fp8_widened,
                                                     NULL};

#define COMMON                                                                                     \
    .lanes = 32, .max_threads = 1024, .registers = 65536, .product_registers = 192,                \
    .has_async_copy = true, .has_load_matrix = true, .has_ranks = true

// PTX ISA, "red".
#define PAIRED_ATOMICS .atomic_add_bytes = {[ELEMENT_F16] = 4}
#define VECTOR_ATOMICS                                                                             \
    .atomic_add_bytes = {[ELEMENT_F16] = 16, [ELEMENT_BF16] = 16, [ELEMENT_F32] = 16}

static const Target targets[] = {
    {"sm_80", COMMON, PAIRED_ATOMICS, .shared_bytes = 163 * 1024, .max_cluster = 1,
     .instructions = ampere},
    {"sm_86", COMMON, PAIRED_ATOMICS, .shared_bytes = 99 * 1024, .max_cluster = 1,
     .instructions = ampere},
    {"sm_89", COMMON, PAIRED_ATOMICS, .shared_bytes = 99 * 1024, .max_cluster = 1,
     .instructions = ada},
    {"sm_90a", COMMON, VECTOR_ATOMICS, .shared_bytes = 227 * 1024, .max_cluster = 8,
     .has_box_copy = true, .has_store_matrix = true, .has_register_budgets = true,
     .has_dependent_launch = true, .instructions = hopper},
    {"sm_100", COMMON, VECTOR_ATOMICS, .shared_bytes = 227 * 1024, .max_cluster = 1,
     .instructions = ampere},
    {"sm_100a", COMMON, VECTOR_ATOMICS, .shared_bytes = 227 * 1024, .max_cluster = 8,
     .has_box_copy = true, .has_store_matrix = true, .has_register_budgets = true,
     .instructions = blackwell, .scaled_instructions = scaled_tcgen05, .tensor_columns = 512},
    {"sm_120", COMMON, VECTOR_ATOMICS, .shared_bytes = 99 * 1024, .max_cluster = 1,
     .instructions = ada},
    {"sm_120a", COMMON, VECTOR_ATOMICS, .shared_bytes = 99 * 1024, .max_cluster = 1,
     .has_box_copy = true, .has_store_matrix = true, .has_register_budgets = true,
     .instructions = ada, .scaled_instructions = scaled_mma},
};

const Target *cuda_target_at(int index) {
    return index < COUNT_OF(targets) ? &targets[index] : NULL;
}

const Target *cuda_target(const char *name) {
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (strcmp(targets[i].name, name) == 0)
            return &targets[i];
    return NULL;
}

const Target *cuda_target_for(int major, int minor) {
    switch (major) {
    case 8:
        return cuda_target(minor >= 9 ? "sm_89" : minor >= 6 ? "sm_86" : "sm_80");
    case 9:
        return cuda_target("sm_90a");
    case 10:
        return cuda_target(minor == 0 ? "sm_100a" : "sm_100");
    case 12:
        return cuda_target(minor == 0 ? "sm_120a" : "sm_120");
    default:
        return NULL;
    }
}
