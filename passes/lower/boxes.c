// TMA loads and stores.
#include "passes/lower/lower.h"

enum { UNIT_BYTES = 16 };

// A box that TMA cannot take is copied by the producer itself, before it arrives on the signal.
// Returns the bytes that are left for TMA.
Value *copy_awkward_boxes(Lowering *self, const Op *reserve) {
    Value *bytes = lane_int(self, reserve->attr.shared_bytes);
    for (const Use *use = reserve->result->uses; use; use = use->next) {
        Value *const *operands = use->op->args;
        if (use->op->kind != OP_BOX_LOAD || use->op->attr.axis == NO_AXIS)
            continue;
        Builder outer = self->builder;
        Type type = operands[0]->type;
        enter_if(self,
                 measure_cut(self, operands[1], use->op->attr.axis, lane_int(self, 0)).is_awkward);
        copy_alone(self, operands[0], operands[1]);
        Value *left =
            lane_by(self, ARITH_SUB, bytes, type_count(type) * storage_bytes(type.element));
        bytes = leave_if(self, outer, left, bytes);
    }
    return bytes;
}

// What a scout has brought into L2 is the first to go once it is read, to make room for more.
static Op *start_box(Lowering *self, const Op *op, const Map *map, Value *const *position,
                     bool multicast) {
    if (self->is_scout)
        return lane_call(self, INTRINSIC_BOX_PREFETCH, NO_IMMEDIATES, VALUES(map->descriptor));
    Place place = locate_run(self, op->args[0], position, NO_AXIS, 1);
    Value *operands[] = {map->descriptor, shared_offset(self, &place),
                         full_signal(self, op->args[2], op->args[3])};
    if (multicast)
        return lane_call(self, INTRINSIC_BOX_MULTICAST, IMMEDIATES((1 << op->attr.cluster) - 1), 3,
                         operands);
    return lane_call(self, is_scouted(self, op) ? INTRINSIC_BOX_TAKE : INTRINSIC_BOX_LOAD,
                     NO_IMMEDIATES, 3, operands);
}

// Every panel of the rows from `row` on.
static void load_panels(Lowering *self, const Op *op, const Map *map, const Cut *cut, Value *row,
                        bool multicast) {
    Value *tile = op->args[0];
    const Op *root = view_root(tile);
    int inner = panel_axis(tile);
    int64_t width = shared_geometry(root).panel_elements;
    Builder outer = self->builder;
    Value *position[MAX_RANK] = {0};
    for (int axis = 0; axis < tile->type.rank; axis++)
        position[axis] = row;
    position[inner] =
        lane_by(self, ARITH_MUL, enter_loop(self, tile->type.shape[inner] / width, true), width);
    add_coordinates(self, start_box(self, op, map, position, multicast), map, cut, position);
    self->builder = outer;
}

// Each block loads its share of the rows for all, or else every share for itself.
static void load_shares(Lowering *self, const Op *op, const Map *map, const Cut *cut,
                        int64_t rows) {
    Op *branch = build_if(&self->builder, self->neighbours);
    self->builder = builder_inside(&self->builder, branch->regions[0]);
    load_panels(self, op, map, cut, lane_by(self, ARITH_MUL, self->rank, rows), true);
    self->builder = builder_inside(&self->builder, branch->regions[1]);
    Value *share = enter_loop(self, op->attr.cluster, true);
    load_panels(self, op, map, cut, lane_by(self, ARITH_MUL, share, rows), false);
}

void lower_box_load(Lowering *self, Op *op) {
    const Op *root = view_root(op->args[0]);
    Type type = op->args[0]->type;
    int inner = panel_axis(op->args[0]);
    int64_t blocks = max_int(op->attr.cluster, 1);
    int64_t box[MAX_RANK] = {0};
    for (int axis = 0; axis < type.rank; axis++)
        box[axis] =
            axis == inner ? shared_geometry(root).panel_elements : type.shape[axis] / blocks;
    Map map = make_map(self, op, inner, box, root->attr.swizzle);
    Cut cut = measure_cut(self, op->args[1], map.slides, lane_int(self, 0));
    Builder outer = self->builder;
    enter_if(self, lane_with(self, ARITH_AND, self->issues_boxes,
                             build_not(&self->builder, cut.is_awkward)));
    if (blocks == 1)
        load_panels(self, op, &map, &cut, lane_int(self, 0), false);
    else
        load_shares(self, op, &map, &cut, box[1 - inner]);
    self->builder = outer;
}

// TMA writes whole 16-byte units, even past the end of a row, where other data may lie.
static Value *would_overrun(Lowering *self, const Map *map, Value *const *corner, int64_t width) {
    Place place = locate_run(self, map->view, corner, NO_AXIS, 1);
    int axis = (int)map->axes[0];
    Value *extent = build_extent(&self->builder, place.root->result, axis);
    int64_t unit = UNIT_BYTES / storage_bytes(map->view->type.element);
    if (facts_alignment(self->kernel, extent) >= unit)
        return build_bool(&self->builder, false);
    Value *ragged = lane_by(self, ARITH_NE, lane_by(self, ARITH_AND, extent, unit - 1), 0);
    Value *end = lane_by(self, ARITH_ADD, place.position[axis], width);
    return lane_with(self, ARITH_AND, ragged, lane_with(self, ARITH_LT, extent, end));
}

static void store_by_lanes(Lowering *self, const Map *map, Value *panel, Value *const *corner) {
    int lanes = self->grid->target->lanes;
    const int64_t *shape = panel->type.shape;
    Value *number =
        lane_step(self, self->lane, enter_loop(self, shape[0] * shape[1] / lanes, false), lanes);
    Value *position[2] = {lane_digit(self, number, shape[1], shape[0]),
                          lane_digit(self, number, 1, shape[1])};
    Value *element = read_element(self, panel, position, NULL);
    for (int axis = 0; axis < 2; axis++)
        position[axis] = lane_with(self, ARITH_ADD, corner[axis], position[axis]);
    Place place = locate_run(self, map->view, position, NO_AXIS, 1);
    if (!map->adds) {
        write_element(self, &place, element);
        return;
    }
    enter_if(self, place.present);
    Value *bits = to_bits(self, element);
    lane_call(self, INTRINSIC_ATOMIC_GLOBAL,
              IMMEDIATES(ATOMIC_ADD, element->type.element, ORDER_RELAXED, false),
              VALUES(global_address(self, &place), bits, bits));
}

static void send_panel(Lowering *self, const Map *map, Value *panel, Value *const *corner) {
    Builder outer = self->builder;
    Cut cut = measure_cut(self, map->view, map->slides, corner[0]);
    enter_if(self, lane_with(self, ARITH_AND, self->live, cut.reaches));
    Builder live = self->builder;
    Value *is_first = lane_by(self, ARITH_EQ, self->lane, 0);
    Value *overruns = would_overrun(self, map, corner, panel->type.shape[1]);
    Op *branch = build_if(&self->builder, lane_with(self, ARITH_OR, overruns, cut.is_awkward));
    self->builder = builder_inside(&live, branch->regions[0]);
    store_by_lanes(self, map, panel, corner);
    self->builder = builder_inside(&live, branch->regions[1]);
    enter_if(self, is_first);
    Value *origin[] = {lane_int(self, 0), lane_int(self, 0)};
    Place place = locate_run(self, panel, origin, NO_AXIS, 1);
    Op *call = lane_call(self, map->adds ? INTRINSIC_BOX_ADD : INTRINSIC_BOX_STORE, NO_IMMEDIATES,
                         VALUES(map->descriptor, shared_offset(self, &place)));
    add_coordinates(self, call, map, &cut, corner);
    self->builder = outer;
    lane_do(self, INTRINSIC_BOX_COMMIT);
}

// Sends the panel of a warp's strip that starts at register `first`.
static void store_panel(Lowering *self, const Op *op, const Map *map, Value *buffer, Value *first) {
    Value *tile = op->args[1];
    Value *staging = op->args[2];
    Subscript subscripts[] = {SUBSCRIPT_POINT, SUBSCRIPT_POINT, SUBSCRIPT_ALL, SUBSCRIPT_ALL};
    Value *panel =
        build_index(&self->builder, staging, 4, subscripts, (Value *[]){self->warp, buffer});
    const Layout *layout = tile->layout;
    Value *corner[2] = {0};
    lane_position(self, layout, 2, (Value *[]){first, NULL, self->warp}, corner);

    // Within the panel, registers and lanes lie as they do in the whole tile.
    Layout *within = NEW(self->grid->arena, Layout);
    within->digits[OWNER_LANE] = layout->digits[OWNER_LANE];
    for (int i = 0; i < 2; i++)
        layout_add(self->grid->arena, within, OWNER_REGISTER,
                   layout->digits[OWNER_REGISTER].items[i]);
    int along = layout->digits[OWNER_REGISTER].items[0].axis;
    layout_extend(self->grid->arena, within, OWNER_REGISTER, along, panel->type.shape[along] / 8);
    store_registers(self, panel, within, tile, first);

    lane_do(self, INTRINSIC_ASYNC_FENCE);
    lane_do(self, INTRINSIC_WARP_SYNC);
    send_panel(self, map, panel, corner);
    op_erase(panel->op);
}

static void await_buffer(Lowering *self, int64_t pending) {
    Builder outer = self->builder;
    enter_if(self, lane_by(self, ARITH_EQ, self->lane, 0));
    lane_call(self, INTRINSIC_BOX_WAIT, IMMEDIATES(pending), 0, NULL);
    self->builder = outer;
    lane_do(self, INTRINSIC_WARP_SYNC);
}

Value *enter_panels(Lowering *self, const Op *op, int64_t panel_registers) {
    int64_t buffers = op->args[2]->type.shape[1];
    await_buffer(self, 0);
    Value *number = enter_loop(self, layout_registers(op->args[1]->layout) / panel_registers, true);
    Builder each_panel = self->builder;
    enter_if(self, lane_compare(self, ARITH_LE, lane_int(self, buffers), number));
    await_buffer(self, buffers - 1);
    self->builder = each_panel;
    return number;
}

void lower_box_store(Lowering *self, Op *op) {
    const Op *staging = op->args[2]->op;
    const int64_t *box = staging->result->type.shape + 2;
    Map map = make_map(self, op, 1, box, staging->attr.swizzle);
    int64_t per_panel = box[0] * box[1] / self->grid->target->lanes;
    Builder outer = self->builder;
    Value *panel = enter_panels(self, op, per_panel);
    store_panel(self, op, &map, lane_digit(self, panel, 1, staging->result->type.shape[1]),
                lane_by(self, ARITH_MUL, panel, per_panel));
    self->builder = outer;
}
