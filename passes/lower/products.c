// Products: asynchronous instructions that read shared memory through descriptors, instructions
// that take registers, and scalar code. All accumulate in place.
#include "passes/lower/products.h"

// The accumulator's own registers, if nothing else will want them.
static bool take_over(Lowering *self, const Op *op) {
    const Value *start = op->args[2];
    const Region *home = start->op ? start->op->parent : start->region;
    if (!self->tiles[start->id].registers.array || only_user(start) != op || home != op->parent)
        return false;
    self->tiles[op->result->id] = self->tiles[start->id];
    return true;
}

static Registers start_accumulator(Lowering *self, const Op *op, bool needs_values) {
    if (take_over(self, op))
        return self->tiles[op->result->id].registers;
    Registers sums = define_tile(self, op->result);
    if (needs_values)
        copy_tile(self, sums, op->args[2], op->result->layout, NULL);
    return sums;
}

static Registers packed_operand(Lowering *self, const Op *op) {
    Value *a = op->args[0];
    const Layout *layout = mma_operand_layout(self->grid, op, 0, a->type.shape[1]);
    Registers held = self->tiles[a->id].registers;
    if (held.array && held.per_word * element_bits(held.element) >= 32)
        return held;
    Registers packed = new_registers(self, a->type.element, layout_registers(layout), "operand");
    copy_tile(self, packed, a, layout, NULL);
    return packed;
}

// ---- Through descriptors

Operand describe_operand(Lowering *self, Value *view, int k_axis, Value *corner) {
    Value *position[2] = {corner, corner};
    position[k_axis] = lane_int(self, 0);
    Place place = locate_run(self, view, position, NO_AXIS, 1);
    Operand operand = {NULL, shared_geometry(place.root), contiguous_axis(self->grid, view)};
    int64_t swizzle = place.root->attr.swizzle;
    int64_t leading = operand.inner == k_axis ? 16 : operand.geometry.panel_bytes;
    Op *call =
        lane_call(self, INTRINSIC_WGMMA_DESCRIPTOR, IMMEDIATES(leading, 8 * swizzle, swizzle),
                  VALUES(shared_offset(self, &place)));
    operand.descriptor = lane_result(self, call, ELEMENT_U64);
    return operand;
}

// A descriptor's address counts 16 bytes, and comes before the swizzle.
Value *descriptor_at(Lowering *self, const Operand *operand, int64_t row, int64_t column) {
    const SharedGeometry *tile = &operand->geometry;
    int64_t along = operand->inner ? column : row;
    int64_t across = operand->inner ? row : column;
    int64_t bytes =
        along / tile->panel_elements * tile->panel_bytes +
        (across * tile->panel_elements + along % tile->panel_elements) * tile->element_bytes;
    return lane_by(self, ARITH_ADD, operand->descriptor, bytes / 16);
}

static void pin(Lowering *self, Registers registers) {
    lane_call(self, INTRINSIC_PIN, IMMEDIATES(registers.count / registers.per_word),
              VALUES(register_pointer(self, registers, lane_int(self, 0))));
}

typedef struct {
    const Op *op;
    Operand a, b;
    Registers sums, a_registers;
    int64_t depth, columns; // of one instruction; of one group of warps
    bool overwrites;
} AsyncProduct;

static void issue(Lowering *self, const AsyncProduct *product, int64_t slab, int64_t column,
                  int64_t k) {
    const Op *op = product->op;
    const MatrixInstruction *instruction = mma_instruction(self->grid, op);
    int64_t width = op->attr.list.items[2];
    Element left = op->args[0]->type.element;
    Element right = op->args[1]->type.element;
    int sign = op->attr.subtracts ? -1 : 1;
    int64_t first = (slab * product->columns + column) * instruction->m / self->grid->target->lanes;
    Value *sums = register_pointer(self, product->sums, lane_int(self, first));
    Value *b = descriptor_at(self, &product->b, k, column);
    Value *adds = build_bool(&self->builder, k > 0 || !product->overwrites);
    if (product->a_registers.array) {
        int64_t step = (slab * op->args[1]->type.shape[0] + k) / product->depth;
        Value *a = register_pointer(self, product->a_registers, lane_int(self, 4 * step));
        lane_call(self, INTRINSIC_WGMMA_REGISTERS,
                  IMMEDIATES(width, left, right, sign, product->b.inner == 1),
                  VALUES(sums, a, b, adds));
    } else {
        Value *a =
            descriptor_at(self, &product->a, slab * op->attr.list.items[0] * instruction->m, k);
        lane_call(
            self, INTRINSIC_WGMMA,
            IMMEDIATES(width, left, right, sign, product->a.inner == 0, product->b.inner == 1),
            VALUES(sums, a, b, adds));
    }
}

static void issue_step(Lowering *self, const void *context, int64_t step) {
    const AsyncProduct *product = context;
    const Op *op = product->op;
    int64_t rows = op->attr.list.items[0] * mma_instruction(self->grid, op)->m;
    for (int64_t slab = 0; slab < op->result->type.shape[0] / rows; slab++)
        for (int64_t column = 0; column < product->columns; column += op->attr.list.items[2])
            issue(self, product, slab, column, step * product->depth);
}

static void lower_async(Lowering *self, Op *op, const MatrixInstruction *instruction) {
    const int64_t *shape = op->result->type.shape;
    int64_t row_warps = op->attr.list.items[0];
    int64_t column_warps = op->attr.list.items[1];
    AsyncProduct product = {op, .depth = instruction->k, .columns = shape[1] / column_warps,
                            .overwrites = is_zero_tile(op->args[2])};
    product.sums = start_accumulator(self, op, !product.overwrites);
    Value *group_row =
        lane_digit(self, self->warp, instruction->warps, row_warps / instruction->warps);
    Value *group_column = lane_digit(self, self->warp, row_warps, column_warps);
    product.b = describe_operand(self, op->args[1], 0,
                                 lane_by(self, ARITH_MUL, group_column, product.columns));
    if (op->args[0]->type.kind == KIND_VIEW) {
        product.a = describe_operand(
            self, op->args[0], 1,
            lane_by(self, ARITH_MUL, group_row, (int64_t)instruction->m * instruction->warps));
    } else {
        product.a_registers = packed_operand(self, op);
        pin(self, product.a_registers);
    }
    // Registers that ordinary code has just written must be final before the fence.
    if (!product.overwrites && op->args[2]->op && op->args[2]->op->kind != OP_MMA)
        pin(self, product.sums);
    lane_do(self, INTRINSIC_WGMMA_FENCE);
    issue_product(self, op, divide_up(op->args[1]->type.shape[0], instruction->k), issue_step,
                  arena_copy(self->grid->arena, &product, 1, sizeof product));
}

// Work between two waits is left to the assembler, which interleaves it well with what follows.
static bool follows_vector_work(const Op *wait) {
    bool found = false;
    for (const Op *op = wait->previous; op && op->kind != OP_MMA_WAIT; op = op->previous) {
        if (op->kind == OP_MMA)
            return found;
        found |= op->result && op->result->layout;
        if (!op->previous) // the products are those of the step before
            return found && wait->arg_count == 0;
    }
    return false;
}

void lower_mma_wait(Lowering *self, Op *op) {
    if (self->tensor_memory) {
        lower_tensor_wait(self, op);
        return;
    }
    if (follows_vector_work(op))
        lane_do(self, INTRINSIC_SCHEDULE_FENCE);
    lane_call(self, INTRINSIC_WGMMA_WAIT, IMMEDIATES(op->attr.pending), 0, NULL);
    // Nothing in PTX ties a use of the registers to the wait, and ptxas follows them less surely
    // out of a loop.
    if (op->arg_count > 0 && defined_by(op->args[0], OP_FOR))
        lane_do(self, INTRINSIC_SCHEDULE_FENCE);
    for (int i = 0; i < op->arg_count; i++) {
        self->tiles[op->results[i]->id] = self->tiles[op->args[i]->id];
        pin(self, self->tiles[op->args[i]->id].registers);
    }
}

// ---- From registers

Registers load_step(Lowering *self, const Op *op, int operand, Value *k) {
    Value *view = op->args[operand];
    const Layout *layout =
        mma_operand_layout(self->grid, op, operand, mma_instruction(self->grid, op)->k);
    Registers registers =
        new_registers(self, view->type.element, layout_registers(layout), view_name(view));
    Value *origin[2] = {k, k};
    origin[operand] = lane_int(self, 0);
    const Layout *sorted = layout_sorted(self->grid->arena, layout, 1 - operand);
    if (!reads_long_runs(self->grid, op) || layout_equal(sorted, layout)) {
        load_registers(self, registers, view, layout, origin);
        return registers;
    }
    // A run is loaded at once, and its words are dealt to their places.
    Registers runs = new_registers(self, registers.element, registers.count, "runs");
    load_registers(self, runs, view, sorted, origin);
    Builder outer = self->builder;
    Value *word = enter_registers(self, registers.count / registers.per_word);
    Value *from =
        register_in(self, sorted, layout, lane_by(self, ARITH_MUL, word, runs.per_word), 2, NULL);
    write_slot(self, registers, word,
               read_slot(self, runs, lane_by(self, ARITH_DIV, from, runs.per_word)));
    self->builder = outer;
    return registers;
}

Value *nth_of(Lowering *self, Registers registers, Value *index, int64_t count) {
    return register_pointer(
        self, registers,
        lane_by(self, ARITH_MUL, index, registers.count / registers.per_word / count));
}

static void lower_from_registers(Lowering *self, Op *op, const MatrixInstruction *instruction) {
    const Layout *layout = op->result->layout;
    int64_t rows = layout_extent(layout, 0) / (instruction->m * op->attr.list.items[0]);
    int64_t columns = layout_extent(layout, 1) / (instruction->n * op->attr.list.items[1]);
    int64_t depth = instruction->k * depth_warps(op); // of one step of all the warps
    int64_t steps = divide_up(op->args[1]->type.shape[0], depth);
    bool a_is_held = op->args[0]->type.kind == KIND_TILE;
    Registers a = a_is_held ? packed_operand(self, op) : (Registers){0};
    Registers sums = start_accumulator(self, op, true);

    Builder outer = self->builder;
    Value *step = enter_loop(self, steps, a_is_held || steps <= 8);
    Value *k = lane_by(self, ARITH_MUL, step, depth);
    a = a_is_held ? a : load_step(self, op, 0, k);
    Registers b = load_step(self, op, 1, k);
    Value *row = enter_registers(self, rows);
    Value *column = enter_registers(self, columns);
    Value *operands[3];
    operands[0] = nth_of(self, sums, lane_step(self, column, row, columns), rows * columns);
    operands[1] = a_is_held ? nth_of(self, a, lane_step(self, step, row, steps), rows * steps)
                            : nth_of(self, a, row, rows);
    operands[2] = nth_of(self, b, column, columns);
    lower_instruction(self, instruction, a.element, b.element, operands);
    self->builder = outer;
}

void lower_mma(Lowering *self, Op *op) {
    const MatrixInstruction *instruction = mma_instruction(self->grid, op);
    if (!instruction)
        lower_scalar_product(self, op, start_accumulator(self, op, true));
    else if (instruction->tensor_memory)
        lower_tensor_product(self, op);
    else if (instruction->async)
        lower_async(self, op, instruction);
    else if (instruction->scaling)
        lower_scaled_from_registers(self, op, start_accumulator(self, op, true));
    else
        lower_from_registers(self, op, instruction);
}
