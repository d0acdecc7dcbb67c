// From a position in a view to an address, and to whether the element is there at all.
#include "passes/lower/lower.h"

// A position on its way from a view to the root.
typedef struct {
    Place place;
    int axis; // along which the run lies, or NO_AXIS
    int64_t run;
} Walk;

static Value *extent_of(Lowering *self, Value *view, int axis) {
    return lane_scalar(self, build_extent(&self->builder, view, axis));
}

// A run starts at a multiple of its length, so only the far edge can cut it.
static void clip_to(Lowering *self, Walk *walk, Value *view) {
    Place *place = &walk->place;
    for (int axis = 0; axis < view->type.rank; axis++) {
        Value *position = place->position[axis];
        Value *extent = extent_of(self, view, axis);
        Value *above = lane_compare(self, ARITH_LE, lane_int(self, 0), position);
        Value *below = lane_compare(self, ARITH_LT, position, extent);
        place->present =
            lane_with(self, ARITH_AND, place->present, lane_with(self, ARITH_AND, above, below));
        if (axis != walk->axis || facts_alignment(self->kernel, extent) >= walk->run)
            continue;
        Value *left = lane_with(self, ARITH_SUB, extent, position);
        place->count = lane_with(self, ARITH_MIN, left,
                                 place->count ? place->count : lane_int(self, walk->run));
    }
}

static Value *selected(Lowering *self, const Selection *entry, Value *const *position) {
    switch (entry->kind) {
    case SUBSCRIPT_ALL:
        return position[entry->to];
    case SUBSCRIPT_POINT:
        return lane_scalar(self, entry->args[0]);
    case SUBSCRIPT_RANGE:
        return lane_with(
            self, ARITH_ADD, lane_scalar(self, entry->args[0]),
            lane_with(self, ARITH_MUL, position[entry->to], lane_scalar(self, entry->args[2])));
    default:
        return formula_at(self, entry->args[0], &position[entry->to]);
    }
}

static void through_index(Lowering *self, const Op *op, const Walk *walk, Walk *next) {
    Selection selections[2 * MAX_RANK];
    int count = index_selections(op, selections);
    for (const Selection *entry = selections; entry < selections + count; entry++) {
        if (entry->from < 0)
            continue;
        next->place.position[entry->from] = selected(self, entry, walk->place.position);
        if (walk->axis != NO_AXIS && entry->to == walk->axis)
            next->axis = entry->from;
    }
}

static void through_split(Lowering *self, const Op *op, const Walk *walk, Walk *next) {
    IntList sources = op->attr.list;
    for (int axis = 0; axis < sources.count; axis++) {
        Value **whole = &next->place.position[sources.items[axis]];
        Value *part = walk->place.position[axis];
        if (axis > 0 && sources.items[axis - 1] == sources.items[axis])
            part = lane_with(
                self, ARITH_ADD,
                lane_with(self, ARITH_MUL, *whole, lane_scalar(self, op->args[1 + axis])), part);
        *whole = part;
    }
    if (walk->axis != NO_AXIS)
        next->axis = (int)sources.items[walk->axis];
}

// A tensor's view is repacked last of all, so no count has been made yet.
static void through_repack(Lowering *self, const Op *op, Walk *walk) {
    Value **position = &walk->place.position[op->result->type.rank - 1];
    if (op->result->type.element == ELEMENT_U8) {
        *position = lane_by(self, ARITH_MUL, *position, 2);
        walk->run *= 2;
    } else {
        walk->place.half = lane_by(self, ARITH_AND, *position, 1);
        *position = lane_by(self, ARITH_SHR, *position, 1);
    }
}

static void step_to_source(Lowering *self, const Op *op, Walk *walk) {
    Walk next = *walk;
    int last = op->result->type.rank - 1;
    if (op->kind == OP_INDEX) {
        through_index(self, op, walk, &next);
    } else if (op->kind == OP_RESHAPE) {
        through_split(self, op, walk, &next);
    } else if (op->kind == OP_REPACK) {
        through_repack(self, op, &next);
    } else if (op->kind == OP_NEIGHBOUR) {
        next.place.member = lane_scalar(self, op->args[1]);
    } else if (op->kind == OP_SLOT) {
        next.place.slot = lane_scalar(self, op->args[1]);
    } else {
        next.place.position[last] = walk->place.position[last - 1];
        next.place.position[last - 1] = walk->place.position[last];
        next.axis = walk->axis >= last - 1 ? 2 * last - 1 - walk->axis : walk->axis;
    }
    *walk = next;
}

// Going outside a shared tile is the program's error, so there only padding is masked.
Place locate_run(Lowering *self, Value *view, Value *const *position, int axis, int64_t run) {
    Walk walk = {{.root = view_root(view)}, run > 1 ? axis : NO_AXIS, run};
    for (int i = 0; i < view->type.rank; i++)
        walk.place.position[i] = position[i];
    bool is_tensor = view->type.space == SPACE_GLOBAL;
    walk.place.present =
        is_tensor ? build_bool(&self->builder, true) : is_inside(self, view->type, position);
    for (;; view = view->op->args[0]) {
        if (is_tensor)
            clip_to(self, &walk, view);
        if (view->op == walk.place.root)
            return walk.place;
        step_to_source(self, view->op, &walk);
    }
}

// The result is used only if the element is present, and then it has not overflowed.
static Value *exact(Lowering *self, Arith arith, Value *left, Value *right) {
    Value *result = lane_with(self, arith, left, right);
    if (result != left && result != right && result->op->kind == OP_ARITH)
        result->op->attr.no_wrap = true;
    return result;
}

static Value *exact_step(Lowering *self, Value *base, Value *index, int64_t stride) {
    Value *factor = build_constant(&self->builder, index->type.element, (Scalar)stride);
    return exact(self, ARITH_ADD, base, exact(self, ARITH_MUL, index, factor));
}

Value *shared_offset(Lowering *self, const Place *place) {
    const Attributes *tile = &place->root->attr;
    Type type = place->root->result->type;
    SharedGeometry geometry = shared_geometry(place->root);
    Value *row = lane_i32(self, lane_int(self, 0));
    for (int axis = 0; axis < type.rank; axis++)
        if (axis != tile->axis)
            row = exact_step(self, lane_i32(self, place->position[axis]), row, type.shape[axis]);
    Value *offset = lane_i32(self, lane_int(self, tile->offset));
    if (place->slot)
        offset = exact_step(self, offset, lane_i32(self, place->slot), geometry.stage_bytes);
    offset = exact_step(self, offset, row, geometry.panel_elements * geometry.element_bytes);
    Value *column = lane_i32(self, place->position[tile->axis]);
    if (geometry.panel_elements < type.shape[tile->axis]) {
        Value *panel = lane_by(self, ARITH_SHR, column, __builtin_ctzll(geometry.panel_elements));
        offset = exact_step(self, offset, panel, geometry.panel_bytes);
        column = lane_by(self, ARITH_AND, column, geometry.panel_elements - 1);
    }
    if (!tile->swizzle)
        return exact_step(self, offset, column, geometry.element_bytes);

    // The pattern advances once for each 128 bytes of rows.
    Value *turn = lane_by(self, ARITH_SHR, lane_by(self, ARITH_AND, row, 7),
                          __builtin_ctz(128 / tile->swizzle));
    Value *within = lane_by(self, ARITH_MUL, column, geometry.element_bytes);
    // Accesses to one 16-byte piece then differ by constants, which cost no instruction.
    if (place->half) {
        offset = exact(self, ARITH_ADD, offset, lane_by(self, ARITH_AND, within, 15));
        within = lane_by(self, ARITH_AND, within, -16);
    }
    within = lane_with(self, ARITH_XOR, within, lane_by(self, ARITH_MUL, turn, 16));
    return exact(self, ARITH_ADD, offset, within);
}

Op *call_on_shared(Lowering *self, const Place *place, Intrinsic intrinsic, IntList immediates,
                   int count, Value *const *args) {
    static const Intrinsic remote[INTRINSIC_COUNT] = {
        [INTRINSIC_LOAD_SHARED] = INTRINSIC_LOAD_NEIGHBOUR,
        [INTRINSIC_STORE_SHARED] = INTRINSIC_STORE_NEIGHBOUR,
        [INTRINSIC_LOAD_SHARED_VECTOR] = INTRINSIC_LOAD_NEIGHBOUR_VECTOR,
        [INTRINSIC_STORE_SHARED_VECTOR] = INTRINSIC_STORE_NEIGHBOUR_VECTOR,
        [INTRINSIC_ATOMIC_SHARED] = INTRINSIC_ATOMIC_NEIGHBOUR,
    };
    if (!place->member)
        return lane_call(self, intrinsic, immediates, count, args);
    Value *member = lane_i32(self, place->member);
    Op *call = lane_call(self, remote[intrinsic], immediates, count, args);
    op_add_arg(self->kernel, call, member);
    return call;
}

static TensorState *tensor_state(Lowering *self, Op *root) {
    if (self->tensors[root->id])
        return self->tensors[root->id];
    Arena *arena = self->grid->arena;
    TensorState *state = self->tensors[root->id] = NEW(arena, TensorState);
    const char *name = view_name(root->result);
    state->address =
        build_value(&self->host, OP_ADDRESS, scalar_type(ELEMENT_U64), 1, &root->result);
    state->address->name = name;
    for (int axis = 0; axis < root->arg_count; axis++) {
        if (axis == tensor_class(self->grid, root).unit_axis) {
            state->strides[axis] = build_int(&self->host, 1);
            continue;
        }
        Value *stride =
            build_value(&self->host, OP_STRIDE, scalar_type(ELEMENT_I64), 1, &root->result);
        stride->op->attr.axis = axis;
        stride->name = arena_format(arena, "%s_stride%d", name, axis);
        state->strides[axis] = stride;
    }
    return state;
}

Value *tensor_base(Lowering *self, Op *root) {
    return tensor_state(self, root)->address;
}

Value *element_number(Lowering *self, const Place *place) {
    const TensorState *state = tensor_state(self, place->root);
    Element width = tensor_class(self->grid, place->root).small ? ELEMENT_I32 : ELEMENT_I64;
    Builder *builder = &self->builder;
    Value *number = build_constant(builder, width, 0);
    for (int axis = 0; axis < place->root->arg_count; axis++) {
        Value *position = build_cast(builder, place->position[axis], width);
        Value *stride = build_cast(builder, state->strides[axis], width);
        number = exact(self, ARITH_ADD, number, exact(self, ARITH_MUL, position, stride));
    }
    return build_cast(builder, number, ELEMENT_I64);
}

// Of a number of the root's elements that fills whole bytes.
static Value *in_bytes(Lowering *self, const Place *place, Value *count) {
    int bits = element_bits(place->root->result->type.element);
    return bits == 4 ? lane_by(self, ARITH_SHR, count, 1)
                     : lane_by(self, ARITH_MUL, count, bits / 8);
}

Value *global_address(Lowering *self, const Place *place) {
    Value *number = element_number(self, place);
    if (element_bits(place->root->result->type.element) == 4)
        number = in_bytes(self, place, number);
    return lane_step(self, tensor_base(self, place->root),
                     build_cast(&self->builder, number, ELEMENT_U64),
                     storage_bytes(place->root->result->type.element));
}

Value *present_bytes(Lowering *self, const Place *place, int64_t run_bytes) {
    Value *bytes = place->count ? in_bytes(self, place, lane_i32(self, place->count))
                                : lane_i32(self, lane_int(self, run_bytes));
    return build_select(&self->builder, place->present, bytes, lane_i32(self, lane_int(self, 0)));
}
