// What the lowerings of products share.
#ifndef TILEC_PASSES_LOWER_PRODUCTS_H
#define TILEC_PASSES_LOWER_PRODUCTS_H

#include "passes/lower/lower.h"

// ---- products.c

// A product's operand in shared memory.
typedef struct {
    Value *descriptor; // of the corner that it was described from
    SharedGeometry geometry;
    int inner;
} Operand;

Operand describe_operand(Lowering *self, Value *view, int k_axis, Value *corner);
Value *descriptor_at(Lowering *self, const Operand *operand, int64_t row, int64_t column);
// An operand's registers for the instructions that start at position `k`.
Registers load_step(Lowering *self, const Op *op, int operand, Value *k);
// Points to one of `count` equal parts.
Value *nth_of(Lowering *self, Registers registers, Value *index, int64_t count);

// ---- weave.c

// Issues and commits the steps, now or among the stores that follow. `product` must last till then.
typedef void (*IssueStep)(Lowering *self, const void *product, int64_t step);
void issue_product(Lowering *self, const Op *op, int64_t steps, IssueStep issue,
                   const void *product);

// ---- scaled.c

// One of the products with scales that the instruction takes, whose sum is the one that was asked.
typedef struct {
    Registers scales[2];
    Value *negated; // u32, 0 or 1
} ScaledPass;

typedef void (*ScaledProduct)(Lowering *self, const void *context, ScaledPass pass);

// An operand's scales, with `per_word` of its registers in the low bytes of each u32.
Registers scale_words(Lowering *self, const Op *mma, int operand, int64_t per_word);
// There is one pass, unless the instruction takes no sign and some scale in the warp has one.
void run_scaled_passes(Lowering *self, const Op *mma, const Registers *words, ScaledProduct product,
                       const void *context);
Element scaled_element(const MatrixInstruction *instruction, const Value *operand);
void lower_scaled_from_registers(Lowering *self, const Op *mma, Registers sums);

// ---- tensor_products.c

void lower_tensor_product(Lowering *self, Op *op);
void lower_tensor_wait(Lowering *self, Op *op);

#endif
