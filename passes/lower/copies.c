// Copies from a tensor to a shared tile, by threads. Consecutive threads take consecutive runs.
#include "passes/lower/lower.h"

enum { WIDEST_COPY = 16, BATCH = 8 };
enum { GATHER_BATCH = 4, MOST_HELD_RUNS = 16 }; // a producer has few registers

typedef struct {
    Value *to, *from;
    int inner;
    int64_t run, bytes;
} Copy;

typedef struct {
    Value *address, *bytes;
} RunSource;

static void position_of_run(Lowering *self, const Copy *copy, Value *number, Value **position) {
    Type type = copy->to->type;
    int64_t place = type.shape[copy->inner] / copy->run;
    position[copy->inner] = lane_by(self, ARITH_MUL, lane_digit(self, number, 1, place), copy->run);
    for (int axis = type.rank - 1; axis >= 0; axis--) {
        if (axis == copy->inner)
            continue;
        position[axis] = lane_digit(self, number, place, type.shape[axis]);
        place *= type.shape[axis];
    }
}

// An absent run reads nothing, but is still given an address that exists.
static RunSource find_source(Lowering *self, const Copy *copy, Value *number) {
    Value *position[MAX_RANK] = {0};
    position_of_run(self, copy, number, position);
    Place place = locate_run(self, copy->from, position, copy->inner, copy->run);
    Value *address = global_address(self, &place);
    address = build_select(&self->builder, place.present, address, tensor_base(self, place.root));
    return (RunSource){address, present_bytes(self, &place, copy->bytes)};
}

static void start_run(Lowering *self, const Copy *copy, Value *number, RunSource source) {
    Value *position[MAX_RANK] = {0};
    position_of_run(self, copy, number, position);
    Place target = locate_run(self, copy->to, position, NO_AXIS, 1);
    lane_call(self, INTRINSIC_COPY_ASYNC, IMMEDIATES(copy->bytes),
              VALUES(shared_offset(self, &target), source.address, source.bytes));
}

static void move_element(Lowering *self, const Copy *copy, Value *number) {
    Value *position[MAX_RANK] = {0};
    position_of_run(self, copy, number, position);
    Place target = locate_run(self, copy->to, position, NO_AXIS, 1);
    write_element(self, &target, read_element(self, copy->from, position, NULL));
}

void copy_alone(Lowering *self, Value *to, Value *from) {
    Copy copy = {to, from, contiguous_axis(self->grid, from),
                 WIDEST_COPY / storage_bytes(to->type.element), WIDEST_COPY};
    Builder outer = self->builder;
    Value *number = enter_loop(self, type_count(to->type) / copy.run, false);
    start_run(self, &copy, number, find_source(self, &copy, number));
    self->builder = outer;
    lane_do(self, INTRINSIC_COPY_COMMIT);
    lane_call(self, INTRINSIC_COPY_WAIT, IMMEDIATES(0), 0, NULL);
    lane_do(self, INTRINSIC_ASYNC_FENCE);
}

// Enters the code of the thread's run in `round`, if it has one, and returns that run's number.
static Value *enter_run(Lowering *self, const Copy *copy, Value *round) {
    Value *number = lane_step(self, self->thread, round, self->threads);
    Value *runs = lane_int(self, type_count(copy->to->type) / copy->run);
    enter_if(self, lane_compare(self, ARITH_LT, number, runs));
    return number;
}

// All the addresses come first, so that the loads of their positions are under way together.
static void gather_batch(Lowering *self, const Copy *copy, Value *first, int64_t batch) {
    Registers addresses = new_unpacked(self, ELEMENT_U64, batch, "addresses");
    Registers sizes = new_unpacked(self, ELEMENT_I32, batch, "sizes");
    Builder outer = self->builder;
    Value *index = enter_loop(self, batch, true);
    RunSource source =
        find_source(self, copy, enter_run(self, copy, lane_step(self, first, index, 1)));
    write_slot(self, addresses, index, source.address);
    write_slot(self, sizes, index, source.bytes);
    self->builder = outer;
    lane_do(self, INTRINSIC_SCHEDULE_FENCE);
    index = enter_loop(self, batch, true);
    Value *number = enter_run(self, copy, lane_step(self, first, index, 1));
    source.address = read_slot(self, addresses, index);
    source.bytes = read_slot(self, sizes, index);
    start_run(self, copy, number, source);
}

static bool is_invariant(const Op *op, const Op *loop) {
    bool is_constant_load = op->kind == OP_CALL && op->attr.intrinsic == INTRINSIC_LOAD_GLOBAL &&
                            op->attr.list.items[1];
    if (op->region_count > 0 || (op_own_effects(op) != PURE && !is_constant_load))
        return false;
    for (int i = 0; i < op->arg_count; i++) {
        const Value *arg = op->args[i];
        const Region *home = arg->op ? arg->op->parent : arg->region;
        if (home == loop->regions[0] || op_ancestor_in(home->owner, loop->regions[0]))
            return false;
    }
    return true;
}

// One warp on each scheduler issues a gather, so every instruction of its step counts. Each run
// gets code of its own, and what the steps have in common, such as a row's position, is computed
// once.
static void gather_in_loop(Lowering *self, const Copy *copy, int64_t rounds, Op *loop) {
    RunSource sources[MOST_HELD_RUNS];
    Value *numbers[MOST_HELD_RUNS];
    for (int round = 0; round < rounds; round++) {
        numbers[round] = lane_by(self, ARITH_ADD, self->thread, (int64_t)round * self->threads);
        sources[round] = find_source(self, copy, numbers[round]);
    }
    for (int round = 0; round < rounds; round++)
        start_run(self, copy, numbers[round], sources[round]);
    for (Op *op = loop->regions[0]->first, *next = NULL; op; op = next) {
        next = op->next;
        if (is_invariant(op, loop))
            op_place(op, loop->parent, loop);
    }
}

void lower_copy(Lowering *self, Op *op) {
    Grid *grid = self->grid;
    Copy copy = {op->args[0], op->args[1], contiguous_axis(grid, op->args[1]), 1, 0};
    int64_t run =
        min_int(vector_run(grid, copy.to, copy.inner), vector_run(grid, copy.from, copy.inner));
    copy.inner = copy.inner == NO_AXIS ? copy.to->type.rank - 1 : copy.inner;
    copy.bytes = run * storage_bytes(copy.to->type.element);
    // Less may be known of a step that starts early than was known of the loop's own. A plain copy
    // is done by the time of any wait.
    bool async = op->attr.async && copy.bytes >= 4;
    copy.run = async ? run : 1;
    explain_width(self, "copies", copy.from, copy.run);
    const Op *roles = op_enclosing(op, OP_ROLES);
    bool gathers = async && roles && op_ancestor_in(op, roles->regions[0]);
    int64_t rounds = divide_up(type_count(copy.to->type) / copy.run, self->threads);
    int64_t batch = min_int(rounds, gathers ? GATHER_BATCH : async ? 2 * BATCH : BATCH);

    Op *owner = self->builder.region->owner;
    if (gathers && owner->kind == OP_FOR && rounds <= MOST_HELD_RUNS &&
        rounds * self->threads * copy.run == type_count(copy.to->type)) {
        gather_in_loop(self, &copy, rounds, owner);
        return;
    }
    Builder outer = self->builder;
    Value *first =
        lane_by(self, ARITH_MUL, enter_loop(self, divide_up(rounds, batch), false), batch);
    if (gathers) {
        gather_batch(self, &copy, first, batch);
    } else {
        Value *number =
            enter_run(self, &copy, lane_step(self, first, enter_loop(self, batch, true), 1));
        if (async)
            start_run(self, &copy, number, find_source(self, &copy, number));
        else
            move_element(self, &copy, number);
    }
    self->builder = outer;
}
