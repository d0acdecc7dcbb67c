// Loads and stores. One element at a time is always right; a run of them or a
// matrix instruction is used where the layout and the view are proved to allow it.
#include "passes/lower/lower.h"

enum { MATRIX_ROWS = 8, MATRIX_ROW_BYTES = 16, WIDEST_ACCESS = 16 };

static bool is_shared(const Value *view) {
    return view->type.space == SPACE_SHARED;
}

static Value *both(Lowering *self, Value *a, Value *b) {
    return lane_with(self, ARITH_AND, a, b);
}

// A block that only makes up a cluster must not race with the one that it repeats.
static Place restrict_to_reader(Lowering *self, Place place) {
    if (!is_shared(place.root->result) && !is_read_only(self->grid, place.root->result))
        place.present = both(self, place.present, self->live);
    return place;
}

Value *read_element(Lowering *self, Value *view, Value *const *position, Value *fill) {
    Element element = view->type.element;
    int64_t size = storage_bytes(element);
    Place place = restrict_to_reader(self, locate_run(self, view, position, NO_AXIS, 1));
    Element container = size == 8 ? ELEMENT_U64 : ELEMENT_U32;
    Value *bits = NULL;
    if (is_shared(view)) {
        Builder outer = self->builder;
        Value *zero = build_constant(&self->builder, container, 0);
        enter_if(self, place.present);
        Op *load = call_on_shared(self, &place, INTRINSIC_LOAD_SHARED, IMMEDIATES(size),
                                  VALUES(shared_offset(self, &place)));
        bits = leave_if(self, outer, lane_result(self, load, container), zero);
    } else if (element_bits(element) < 8 && !place.half) {
        Value *number = element_number(self, &place);
        bits = lane_result(self,
                           lane_call(self, INTRINSIC_LOAD_PACKED, IMMEDIATES(element_bits(element)),
                                     VALUES(tensor_base(self, place.root), number, place.present)),
                           container);
    } else {
        bits = lane_result(self,
                           lane_call(self, INTRINSIC_LOAD_GLOBAL,
                                     IMMEDIATES(size, is_constant(self->grid, view)),
                                     VALUES(global_address(self, &place), place.present)),
                           container);
    }
    if (place.half)
        bits = lane_with(
            self, ARITH_SHR, bits,
            build_cast(&self->builder, lane_by(self, ARITH_MUL, place.half, 4), container));
    Value *value = from_bits(self, bits, element);
    return fill ? build_select(&self->builder, place.present, value, fill) : value;
}

// A block that only makes up a cluster still works on its own shared memory.
void restrict_to_writer(Lowering *self, Place *place, const Layout *layout) {
    place->present = both(self, place->present, is_owner(self, layout));
    if (!is_shared(place->root->result))
        place->present = both(self, place->present, self->live);
}

void write_element(Lowering *self, const Place *place, Value *value) {
    Element element = value->type.element;
    int64_t size = storage_bytes(element);
    Value *bits = to_bits(self, value);
    if (is_shared(place->root->result)) {
        Builder outer = self->builder;
        enter_if(self, place->present);
        call_on_shared(self, place, INTRINSIC_STORE_SHARED, IMMEDIATES(size),
                       VALUES(shared_offset(self, place), bits));
        self->builder = outer;
    } else if (element_bits(element) < 8) {
        Value *number = element_number(self, place);
        lane_call(self, INTRINSIC_STORE_PACKED, IMMEDIATES(element_bits(element)),
                  VALUES(tensor_base(self, place->root), number, bits, place->present));
    } else {
        lane_call(self, INTRINSIC_STORE_GLOBAL, IMMEDIATES(size),
                  VALUES(global_address(self, place), bits, place->present));
    }
}

// ---- Whole tiles

typedef struct {
    Value *view;
    const Layout *layout;
    Value *const *origin;
    int axis;    // that the view is contiguous along
    int64_t run; // of registers that one access takes
    enum { NO_MATRIX, MATRIX, MATRIX_TRANSPOSED } matrix;
} Transfer;

// A matrix is 8 rows of 16 bytes, four lanes to a row and a word to a lane.
static void try_matrices(Lowering *self, Transfer *transfer) {
    Type type = transfer->view->type;
    const Layout *layout = transfer->layout;
    int64_t size = storage_bytes(type.element);
    const Digit *lanes = layout->digits[OWNER_LANE].items;
    if (!is_shared(transfer->view) || view_neighbour(transfer->view) || size > 4 ||
        element_bits(type.element) < 8 || layout->digits[OWNER_LANE].count != 2 ||
        vector_run(self->grid, transfer->view, transfer->axis) * size < MATRIX_ROW_BYTES ||
        lanes[0].radix != 4 || lanes[0].stride != 4 / size || lanes[1].stride != 1 ||
        lanes[0].axis == lanes[1].axis || leading_run(layout, lanes[0].axis) != 4 / size)
        return;
    if (lanes[0].axis == transfer->axis)
        transfer->matrix = MATRIX;
    else if (lanes[1].axis == transfer->axis && size == 2)
        transfer->matrix = MATRIX_TRANSPOSED;
}

static int64_t run_bytes(const Transfer *transfer) {
    return divide_up(transfer->run * element_bits(transfer->view->type.element), 8);
}

static Transfer plan_transfer(Lowering *self, Value *view, const Layout *layout,
                              Value *const *origin) {
    Transfer transfer = {view, layout, origin, .axis = contiguous_axis(self->grid, view)};
    transfer.run =
        min_int(vector_run(self->grid, view, transfer.axis), leading_run(layout, transfer.axis));
    if (run_bytes(&transfer) < 4)
        transfer.run = 1;
    return transfer;
}

static void shift_position(Lowering *self, const Transfer *transfer, Value **position) {
    for (int axis = 0; transfer->origin && axis < transfer->view->type.rank; axis++)
        position[axis] = lane_with(self, ARITH_ADD, position[axis], transfer->origin[axis]);
}

static Place locate_register(Lowering *self, const Transfer *transfer, Value *reg) {
    Value *position[MAX_RANK] = {0};
    register_position(self, transfer->layout, transfer->view->type.rank, reg, position);
    shift_position(self, transfer, position);
    return locate_run(self, transfer->view, position, transfer->axis, transfer->run);
}

// Each group of 8 lanes gives the addresses of one matrix's rows.
static Value *matrix_row_offset(Lowering *self, const Transfer *transfer, Value *first,
                                int64_t matrices) {
    const Digit *lanes = transfer->layout->digits[OWNER_LANE].items;
    Value *reg = lane_step(self, first, lane_digit(self, self->lane, MATRIX_ROWS, matrices),
                           lanes[0].stride);
    Value *position[MAX_RANK] = {0};
    lane_position(self, transfer->layout, transfer->view->type.rank,
                  (Value *[]){reg, NULL, self->warp}, position);
    int across = lanes[transfer->matrix == MATRIX].axis;
    position[across] =
        lane_step(self, position[across], lane_digit(self, self->lane, 1, MATRIX_ROWS), 1);
    shift_position(self, transfer, position);
    Place place = locate_run(self, transfer->view, position, NO_AXIS, 1);
    return shared_offset(self, &place);
}

static const char *why_narrow(const Grid *grid, const Value *view) {
    int axis = contiguous_axis(grid, view);
    int bits = element_bits(view->type.element);
    if (bits == 6 || view->type.element == ELEMENT_BOOL)
        return "elements of this type move one by one";
    if (axis == NO_AXIS)
        return "none of the view's axes is known to be contiguous";
    if (vector_run(grid, view, axis) * bits / 8 >= WIDEST_ACCESS)
        return "a thread's share has no more neighbours in a row";
    if (tensor_class(grid, view_root(view)).alignment < WIDEST_ACCESS)
        return "the tensor's address and strides are not all multiples of 16 bytes";
    return "the view's rows may start or end between multiples of 16 bytes";
}

void explain_width(Lowering *self, const char *verb, const Value *view, int64_t run) {
    Diagnostics *diagnostics = self->grid->diagnostics;
    long long bytes = divide_up(run * element_bits(view->type.element), 8);
    report(diagnostics, SEVERITY_CHOICE, self->builder.location, "%s %s %lld byte%s at a time",
           verb, view_name(view), bytes, bytes == 1 ? "" : "s");
    if (bytes < WIDEST_ACCESS && !is_shared(view))
        report(diagnostics, SEVERITY_REFUSAL, self->builder.location, "no wider access to %s: %s",
               view_name(view), why_narrow(self->grid, view));
}

static void explain(Lowering *self, const Transfer *transfer, const char *verb,
                    const char *matrix) {
    if (transfer->matrix)
        report(self->grid->diagnostics, SEVERITY_CHOICE, self->builder.location, "%s %s with %s",
               verb, view_name(transfer->view), matrix);
    else
        explain_width(self, verb, transfer->view, transfer->run);
}

static Value *from_view(Lowering *self, const void *context, Value *reg) {
    const Transfer *transfer = context;
    Value *position[MAX_RANK] = {0};
    register_position(self, transfer->layout, transfer->view->type.rank, reg, position);
    shift_position(self, transfer, position);
    return read_element(self, transfer->view, position, NULL);
}

static bool covers_only_the_view(Lowering *self, const Transfer *transfer) {
    Type type = transfer->view->type;
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t start = transfer->origin ? facts_of(self->kernel, transfer->origin[axis]).high : 0;
        if (start + layout_extent(transfer->layout, axis) > type.shape[axis])
            return false;
    }
    return true;
}

static void load_run(Lowering *self, const Transfer *transfer, Registers to, Value *index) {
    Value *reg = lane_by(self, ARITH_MUL, index, transfer->run);
    Value *first = lane_by(self, ARITH_MUL, index, transfer->run / to.per_word);
    int64_t bytes = run_bytes(transfer);
    Place place = restrict_to_reader(self, locate_register(self, transfer, reg));
    Value *pointer = register_pointer(self, to, first);
    if (!is_shared(transfer->view)) {
        Value *address = global_address(self, &place);
        lane_call(self, INTRINSIC_LOAD_GLOBAL_VECTOR,
                  IMMEDIATES(bytes, place.count != NULL, is_constant(self->grid, transfer->view)),
                  VALUES(pointer, address, present_bytes(self, &place, bytes)));
        return;
    }
    for (int64_t i = 0; !value_is(place.present, 1) && i < transfer->run / to.per_word; i++)
        write_slot(self, to, lane_by(self, ARITH_ADD, first, i),
                   build_constant(&self->builder, to.array->type.element, 0));
    enter_if(self, place.present);
    call_on_shared(self, &place, INTRINSIC_LOAD_SHARED_VECTOR, IMMEDIATES(bytes),
                   VALUES(pointer, shared_offset(self, &place)));
}

void load_registers(Lowering *self, Registers to, Value *view, const Layout *layout,
                    Value *const *origin) {
    Transfer transfer = plan_transfer(self, view, layout, origin);
    if (self->grid->target->has_load_matrix && covers_only_the_view(self, &transfer))
        try_matrices(self, &transfer);
    explain(self, &transfer, "loads", "ldmatrix");
    Builder outer = self->builder;
    if (transfer.matrix) {
        int64_t words = to.count / to.per_word;
        int64_t matrices = min_int(lowest_bit(words), 4);
        Value *word = lane_by(self, ARITH_MUL, enter_registers(self, words / matrices), matrices);
        Value *offset = matrix_row_offset(self, &transfer,
                                          lane_by(self, ARITH_MUL, word, to.per_word), matrices);
        lane_call(self, INTRINSIC_LOAD_MATRIX,
                  IMMEDIATES(matrices, transfer.matrix == MATRIX_TRANSPOSED),
                  VALUES(register_pointer(self, to, word), offset));
    } else if (transfer.run > 1) {
        load_run(self, &transfer, to, enter_registers(self, to.count / transfer.run));
    } else {
        fill_registers(self, to, from_view, &transfer);
    }
    self->builder = outer;
}

typedef struct {
    Transfer transfer;
    Registers loaded;
    Value *fill;
} Filling;

static Value *loaded_or_fill(Lowering *self, const void *context, Value *reg) {
    const Filling *filling = context;
    Value *present = locate_register(self, &filling->transfer, reg).present;
    return build_select(&self->builder, present, read_register(self, filling->loaded, reg),
                        filling->fill);
}

// A product's operand has its neighbours in twos, which is under a word for a narrow type.
static bool lies_in_pairs(Lowering *self, Value *view, const Layout *layout) {
    Transfer transfer = {view, layout, .axis = contiguous_axis(self->grid, view)};
    return is_shared(view) && element_bits(view->type.element) <= 8 &&
           vector_run(self->grid, view, transfer.axis) > 1 &&
           leading_run(layout, transfer.axis) == 2 && covers_only_the_view(self, &transfer);
}

static Registers load_pairs(Lowering *self, Value *view, const Layout *layout) {
    Element element = view->type.element;
    int64_t count = layout_registers(layout);
    Registers pairs = {new_unpacked(self, ELEMENT_U32, count / 2, view_name(view)).array, element,
                       count, 2};
    explain_width(self, "loads", view, 2);
    Builder outer = self->builder;
    Value *index = enter_registers(self, count / 2);
    Place place = locate_register(self, &(Transfer){view, layout, .run = 1},
                                  lane_by(self, ARITH_MUL, index, 2));
    Op *load =
        call_on_shared(self, &place, INTRINSIC_LOAD_SHARED, IMMEDIATES(element_bits(element) / 4),
                       VALUES(shared_offset(self, &place)));
    write_slot(self, pairs, index, lane_result(self, load, ELEMENT_U32));
    self->builder = outer;
    return pairs;
}

void lower_load(Lowering *self, Op *op) {
    Value *view = op->args[0];
    Value *fill = op->arg_count > 1 ? lane_scalar(self, op->args[1]) : NULL;
    const Layout *layout = op->result->layout;
    if (op->result->type.kind == KIND_SCALAR)
        map_set(&self->scalars, op->result, read_element(self, view, NULL, fill));
    if (!layout)
        return;
    if (!fill && lies_in_pairs(self, view, layout)) {
        self->tiles[op->result->id].registers = load_pairs(self, view, layout);
        return;
    }
    Registers registers = define_tile(self, op->result);
    load_registers(self, registers, view, layout, NULL);
    if (fill)
        fill_registers(self, registers, loaded_or_fill,
                       &(Filling){{.view = view, .layout = layout, .run = 1}, registers, fill});
}

static void store_run(Lowering *self, const Transfer *transfer, const Place *place,
                      Value *pointer) {
    int64_t bytes = run_bytes(transfer);
    if (is_shared(transfer->view)) {
        enter_if(self, place->present);
        call_on_shared(self, place, INTRINSIC_STORE_SHARED_VECTOR, IMMEDIATES(bytes),
                       VALUES(shared_offset(self, place), pointer));
    } else {
        Value *address = global_address(self, place);
        lane_call(self, INTRINSIC_STORE_GLOBAL_VECTOR, IMMEDIATES(bytes, place->count != NULL),
                  VALUES(address, pointer, present_bytes(self, place, bytes)));
    }
}

typedef struct {
    Transfer transfer;
    Value *tile, *first;
    int64_t matrices; // that one instruction stores, or 0
    int64_t step;     // in registers
} Store;

static void store_some(Lowering *self, const Store *store, int64_t from, int64_t to) {
    const Transfer *transfer = &store->transfer;
    const Layout *layout = transfer->layout;
    Value *tile = store->tile;
    int64_t matrices = store->matrices;
    int64_t step = store->step;
    Builder outer = self->builder;
    Value *reg = lane_by(self, ARITH_MUL, enter_registers(self, (to - from) / step), step);
    reg = lane_by(self, ARITH_ADD, reg, from);
    Value *source = lane_with(self, ARITH_ADD, store->first, reg);
    const Layout *held_in = tile->layout ? tile->layout : layout;
    Value *pointer = NULL;
    if (matrices || step > 1) {
        Registers words = new_registers(self, tile->type.element, step, "words");
        copy_tile(self, words, tile, held_in, source);
        pointer = register_pointer(self, words, lane_int(self, 0));
    }
    if (matrices) {
        lane_call(self, INTRINSIC_STORE_MATRIX,
                  IMMEDIATES(matrices, transfer->matrix == MATRIX_TRANSPOSED),
                  VALUES(matrix_row_offset(self, transfer, reg, matrices), pointer));
    } else {
        Place place = locate_register(self, transfer, reg);
        restrict_to_writer(self, &place, layout);
        if (pointer)
            store_run(self, transfer, &place, pointer);
        else
            write_element(self, &place, element_of(self, tile, held_in, source));
    }
    self->builder = outer;
}

void store_registers(Lowering *self, Value *view, const Layout *layout, Value *tile, Value *first) {
    Transfer transfer = plan_transfer(self, view, layout, NULL);
    int64_t count = layout_registers(layout);
    int64_t size = storage_bytes(tile->type.element);
    if (self->grid->target->has_store_matrix && !layout_has_padding(layout, view->type) &&
        !layout_has_copies(layout))
        try_matrices(self, &transfer);
    explain(self, &transfer, "stores", "stmatrix");
    int64_t matrices = transfer.matrix ? min_int(lowest_bit(count * size / 4), 4) : 0;
    int64_t step = matrices ? matrices * 4 / size : transfer.run;
    for (int64_t from = 0, length = 0; from < count; from += length) {
        length = weave_allows(self, count - from, step);
        store_some(self, &(Store){transfer, tile, first, matrices, step}, from, from + length);
        weave_after(self, length);
    }
}

void lower_store(Lowering *self, Op *op) {
    Value *view = op->args[0];
    Value *value = op->args[1];
    if (defined_by(value, OP_UNDEFINED))
        return;
    if (value->type.kind == KIND_SCALAR) {
        Place place = locate_run(self, view, NULL, NO_AXIS, 1);
        restrict_to_writer(self, &place, NULL);
        write_element(self, &place, lane_scalar(self, value));
        return;
    }
    if (store_turned(self, view, value))
        return;
    const Layout *layout =
        value->layout ? value->layout : default_layout(self->grid, value->type, view);
    store_registers(self, view, layout, value, lane_int(self, 0));
}
