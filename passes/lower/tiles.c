// Tiles as registers, and the operations that move nothing between threads.
//
// An element-wise result with one use is not stored: its user computes it element by element. That
// fuses chains into one loop, and lets a store convert two floats with one instruction.
#include "passes/lower/lower.h"

enum { LONGEST_CHAIN = 24, LONGEST_WAIT = 64, MOST_IN_REGISTERS = 256 };

Registers new_unpacked(Lowering *self, Element element, int64_t count, const char *name) {
    Value *array = build_alloc(&self->builder, SPACE_PRIVATE, element, 1, &count);
    array->name = name;
    return (Registers){array, element, count, 1};
}

Registers new_registers(Lowering *self, Element element, int64_t count, const char *name) {
    int bits = element_bits(element);
    int64_t per_word =
        element != ELEMENT_BOOL && bits <= 16 && is_power_of_two(bits) ? 32 / bits : 1;
    if (per_word == 1 || count % per_word)
        return new_unpacked(self, element, count, name);
    return (Registers){new_unpacked(self, ELEMENT_U32, count / per_word, name).array, element,
                       count, per_word};
}

static void explain_layout(Lowering *self, const Value *tile) {
    Grid *grid = self->grid;
    const Op *op = tile->op ? tile->op : tile->region->owner;
    if (op->kind == OP_FOR && op->args[2 + tile->index]->op) // where it was first given a value
        op = op->args[2 + tile->index]->op;
    if (tile->name) {
        CHOSE(grid, op, "%s: %s", tile->name,
              layout_describe(grid->arena, tile->layout, tile->type));
        illustrate(grid->diagnostics,
                   (Figure){tile->name, grid->op->location, tile->type, .layout = tile->layout});
    }
    if (layout_registers(tile->layout) > MOST_IN_REGISTERS)
        REFUSED(grid, op,
                "%lld elements for each thread are too many for registers, so they are "
                "kept in local memory",
                (long long)layout_registers(tile->layout));
}

Registers define_tile(Lowering *self, const Value *tile) {
    explain_layout(self, tile);
    Registers registers = new_registers(self, tile->type.element, layout_registers(tile->layout),
                                        tile->name ? tile->name : "tile");
    self->tiles[tile->id] = (TileState){.registers = registers};
    return registers;
}

Value *read_slot(Lowering *self, Registers registers, Value *index) {
    return build_value(&self->builder, OP_GET, scalar_type(registers.array->type.element),
                       VALUES(registers.array, index));
}

void write_slot(Lowering *self, Registers registers, Value *index, Value *value) {
    build_op(&self->builder, OP_SET, VALUES(registers.array, index, value));
}

Value *register_pointer(Lowering *self, Registers registers, Value *index) {
    Type type =
        view_type(self->kernel->arena, SPACE_PRIVATE, registers.array->type.element, 0, NULL);
    return build_value(&self->builder, OP_AT, type, VALUES(registers.array, index));
}

Value *read_register(Lowering *self, Registers registers, Value *reg) {
    if (registers.per_word == 1)
        return read_slot(self, registers, reg);
    Value *word = read_slot(self, registers, lane_by(self, ARITH_DIV, reg, registers.per_word));
    Value *shift = lane_by(self, ARITH_MUL, lane_digit(self, reg, 1, registers.per_word),
                           element_bits(registers.element));
    word = lane_with(self, ARITH_SHR, word, build_cast(&self->builder, shift, ELEMENT_U32));
    return from_bits(self, word, registers.element);
}

static Value *pack_word(Lowering *self, int64_t per_word, Value *first, ElementSource element,
                        const void *context) {
    Value *word = build_constant(&self->builder, ELEMENT_U32, 0);
    for (int64_t i = 0; i < per_word; i++) {
        Value *bits = to_bits(self, element(self, context, lane_by(self, ARITH_ADD, first, i)));
        word = lane_with(self, ARITH_OR, word, lane_by(self, ARITH_SHL, bits, i * 32 / per_word));
    }
    return word;
}

void fill_registers(Lowering *self, Registers registers, ElementSource element,
                    const void *context) {
    Builder outer = self->builder;
    Value *index = enter_registers(self, registers.count / registers.per_word);
    Value *first = lane_by(self, ARITH_MUL, index, registers.per_word);
    write_slot(self, registers, index,
               registers.per_word == 1
                   ? element(self, context, index)
                   : pack_word(self, registers.per_word, first, element, context));
    self->builder = outer;
}

Value *lane_scalar(Lowering *self, Value *value) {
    return map_get(&self->scalars, value);
}

static Value *apply(Lowering *self, const Op *op, Value *const *operands) {
    Builder *builder = &self->builder;
    switch (op->kind) {
    case OP_ARITH:
        return build_arith(builder, op->attr.arith, operands);
    case OP_CAST:
        return build_cast(builder, operands[0], op->result->type.element);
    case OP_BITCAST:
        return build_bitcast(builder, operands[0], op->result->type.element);
    case OP_SELECT:
        return build_select(builder, operands[0], operands[1], operands[2]);
    default: // a conversion or a rearrangement: the same element
        return operands[0];
    }
}

static void unflatten(Lowering *self, const Op *reshape, Value *const *position, Value **source) {
    Type from = reshape->args[0]->type;
    Type to = reshape->result->type;
    Value *flat = lane_int(self, 0);
    for (int axis = 0; axis < to.rank; axis++)
        flat = to.shape[axis] == 1 ? flat : lane_step(self, position[axis], flat, to.shape[axis]);
    int64_t place = 1;
    for (int axis = from.rank - 1; axis >= 0; place *= from.shape[axis--])
        source[axis] = lane_digit(self, flat, place, from.shape[axis]);
}

static void source_position(Lowering *self, const Op *op, Value *const *position, Value **source) {
    Type from = op->args[0]->type;
    int last = from.rank - 1;
    if (op->kind == OP_RESHAPE) {
        unflatten(self, op, position, source);
        return;
    }
    for (int axis = 0; axis < from.rank; axis++) {
        source[axis] = position[axis];
        if (op->kind == OP_BROADCAST && from.shape[axis] == 1)
            source[axis] = lane_int(self, 0);
        else if (op->kind == OP_TRANSPOSE && axis >= last - 1)
            source[axis] = position[2 * last - 1 - axis];
        else if (op->kind == OP_EXTRACT)
            source[axis] = lane_by(self, ARITH_ADD, position[axis], op->attr.list.items[axis]);
    }
}

Value *formula_at(Lowering *self, Value *formula, Value *const *position) {
    if (formula->type.kind == KIND_SCALAR)
        return lane_scalar(self, formula);
    if (formula->type.kind == KIND_VIEW)
        return read_element(self, formula, position, NULL);
    const Op *op = formula->op;
    if (op->kind == OP_UNDEFINED)
        return build_constant(&self->builder, formula->type.element, 0);
    if (op->kind == OP_IOTA)
        return position[op->attr.axis];
    if (op->kind == OP_LOAD)
        return read_element(self, op->args[0], position,
                            op->arg_count > 1 ? lane_scalar(self, op->args[1]) : NULL);
    Value *source[MAX_RANK] = {0};
    source_position(self, op, position, source);
    Value *operands[3] = {0};
    for (int i = 0; i < op->arg_count; i++)
        operands[i] = formula_at(self, op->args[i], source);
    return apply(self, op, operands);
}

static Value *formula_element(Lowering *self, Value *tile, const Layout *layout, Value *reg) {
    const Op *op = tile->op;
    if (op->kind == OP_BROADCAST && op->args[0]->type.kind == KIND_SCALAR)
        return lane_scalar(self, op->args[0]);
    Value *position[MAX_RANK] = {0};
    register_position(self, layout, tile->type.rank, reg, position);
    return formula_at(self, tile, position);
}

static bool reorders(const Op *op) {
    return op->kind == OP_CONVERT && op->args[0]->layout;
}

static Value *compute(Lowering *self, const Op *op, Value *reg) {
    const Layout *layout = op->result->layout;
    Value *source = op->args[0];
    bool rearranges = op->kind == OP_BROADCAST || op->kind == OP_EXTRACT ||
                      op->kind == OP_TRANSPOSE || op->kind == OP_RESHAPE || reorders(op);
    if (rearranges && !source->layout)
        return formula_element(self, op->result, layout, reg);
    if (op->kind == OP_BROADCAST || op->kind == OP_EXTRACT || reorders(op))
        reg =
            register_in(self, source->layout, layout, reg, source->type.rank, op->attr.list.items);
    Value *operands[3] = {0};
    for (int i = 0; i < op->arg_count; i++)
        operands[i] = element_of(self, op->args[i], rearranges ? source->layout : layout, reg);
    return apply(self, op, operands);
}

Value *element_of(Lowering *self, Value *tile, const Layout *layout, Value *reg) {
    if (tile->type.kind == KIND_SCALAR)
        return lane_scalar(self, tile);
    if (!tile->layout)
        return formula_element(self, tile, layout, reg);
    const TileState *state = &self->tiles[tile->id];
    return state->deferred ? compute(self, tile->op, reg)
                           : read_register(self, state->registers, reg);
}

typedef struct {
    Value *tile;
    const Layout *layout;
    Value *first;
} TileSource;

static Value *from_tile(Lowering *self, const void *context, Value *reg) {
    const TileSource *source = context;
    return element_of(self, source->tile, source->layout,
                      lane_with(self, ARITH_ADD, source->first, reg));
}

static bool converts_in_pairs(const Lowering *self, const Value *tile) {
    Element to = tile->type.element;
    return self->tiles[tile->id].deferred && tile->op->kind == OP_CAST &&
           tile->op->args[0]->type.element == ELEMENT_F32 &&
           (to == ELEMENT_F16 || to == ELEMENT_BF16 || to == ELEMENT_E4M3 || to == ELEMENT_E5M2);
}

static Value *convert_word(Lowering *self, const TileSource *source, int64_t per_word, Value *reg) {
    TileSource wide = {source->tile->op->args[0], source->layout, source->first};
    Value *word = build_constant(&self->builder, ELEMENT_U32, 0);
    for (int64_t i = 0; i < per_word; i += 2) {
        Value *low = from_tile(self, &wide, lane_by(self, ARITH_ADD, reg, i));
        Value *high = from_tile(self, &wide, lane_by(self, ARITH_ADD, reg, i + 1));
        Op *pack = lane_call(self, INTRINSIC_PACK, IMMEDIATES(source->tile->type.element),
                             VALUES(low, high));
        word = lane_with(self, ARITH_OR, word,
                         lane_by(self, ARITH_SHL, lane_result(self, pack, ELEMENT_U32), 8 * i));
    }
    return word;
}

void copy_tile(Lowering *self, Registers to, Value *tile, const Layout *layout, Value *first) {
    // A transposition leaves each element in its register, so pairs stay pairs.
    while (self->tiles[tile->id].deferred && defined_by(tile, OP_TRANSPOSE) &&
           tile->op->args[0]->layout) {
        tile = tile->op->args[0];
        layout = tile->layout;
    }
    TileSource source = {tile, layout, first ? first : lane_int(self, 0)};
    Registers from = self->tiles[tile->id].registers;
    bool same_packing = from.array && from.per_word == to.per_word;
    bool decodes = decodes_in_pairs(self, tile);
    if (to.per_word == 1 || (!same_packing && !decodes && !converts_in_pairs(self, tile))) {
        fill_registers(self, to, from_tile, &source);
        return;
    }
    Builder outer = self->builder;
    Value *index = enter_registers(self, to.count / to.per_word);
    Value *word = NULL;
    if (same_packing)
        word = read_slot(
            self, from,
            lane_step(self, lane_by(self, ARITH_DIV, source.first, to.per_word), index, 1));
    else if (decodes)
        word = decode_pair(self, tile, lane_step(self, source.first, index, to.per_word));
    else
        word =
            convert_word(self, &source, to.per_word, lane_by(self, ARITH_MUL, index, to.per_word));
    write_slot(self, to, index, word);
    self->builder = outer;
}

Registers registers_of(Lowering *self, Value *tile, const Layout *layout) {
    if (self->tiles[tile->id].registers.array)
        return self->tiles[tile->id].registers;
    Registers registers = new_registers(self, tile->type.element, layout_registers(layout),
                                        tile->name ? tile->name : "tile");
    copy_tile(self, registers, tile, layout, NULL);
    return registers;
}

// Registers change only in products and in loops, so an operand keeps until the next of those.
static bool user_can_compute(const Op *op) {
    const Op *user = only_user(op->result);
    const Op *next = op->next;
    for (int i = 0; user && next != user; i++, next = next->next)
        if (!next || i == LONGEST_WAIT || next->kind == OP_MMA || next->region_count > 0)
            return false;
    switch (user ? user->kind : OP_COUNT) {
    case OP_ARITH:
    case OP_CAST:
    case OP_BITCAST:
    case OP_SELECT:
    case OP_TRANSPOSE:
    case OP_RESHAPE:
    case OP_STORE:
    case OP_BOX_STORE:
    case OP_REDUCE:
    case OP_WARP_REDUCE:
        return true;
    default:
        return false;
    }
}

void lower_elementwise(Lowering *self, Op *op) {
    Value *tile = op->result;
    if (!tile->layout)
        return;
    TileState *state = &self->tiles[tile->id];
    int chain = 0;
    for (int i = 0; i < op->arg_count; i++)
        chain = (int)max_int(chain, self->tiles[op->args[i]->id].deferred);
    if (chain < LONGEST_CHAIN && user_can_compute(op)) {
        state->deferred = chain + 1;
        return;
    }
    Registers registers = define_tile(self, tile);
    *state = (TileState){.deferred = 1};
    copy_tile(self, registers, tile, tile->layout, NULL);
    *state = (TileState){.registers = registers};
}

void lower_insert(Lowering *self, Op *op) {
    Value *whole = op->result;
    Value *box = op->args[1];
    const int64_t *starts = op->attr.list.items;
    const Layout *layout =
        layout_box(self->grid->arena, whole->layout, whole->type, box->type, starts);
    Registers registers = new_unpacked(self, whole->type.element, layout_registers(whole->layout),
                                       whole->name ? whole->name : "tile");
    copy_tile(self, registers, op->args[0], whole->layout, NULL);
    Builder outer = self->builder;
    Value *reg = enter_registers(self, layout_registers(layout));
    Value *place = register_in(self, whole->layout, layout, reg, whole->type.rank, starts);
    write_slot(self, registers, place, element_of(self, box, layout, reg));
    self->builder = outer;
    self->tiles[whole->id].registers = registers;
}
