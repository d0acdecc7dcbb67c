// Tensor maps, and the coordinates of a box in one.
//
// A map's extents are fixed on the host, but a view may end at a row that only the block knows. So
// a *sliding* map pretends that the axis is 2^30 + 1 rows long, and the box is placed so that the
// last row that is present is the last of those. Two more axes, on which the box is 1 long, put the
// address right:
//
//     rows     stride s          coordinate 2^30 for that last row
//     anchor   stride s          coordinate: the row's real number
//     return   stride 2^35 - s   coordinate 2^30, which takes 2^30 * s off again, modulo 2^64
//
// Triton's ragged descriptors rest on the same wrapping. A tensor with too many axes for this has
// those that the box does not span *folded* into the anchor, which then counts in 16 bytes.
#include "passes/lower/lower.h"

#include <string.h>

enum { LAST_ROW = 1 << 30, FAR = 0x7fff0000, UNIT_BYTES = 16 };
static const int64_t wrapping_stride = (int64_t)1 << 35;

// A map of a 4-bit tensor has its box in elements, and its coordinates in bytes.
static int64_t per_byte(const Value *view) {
    return element_bits(view_root(view)->result->type.element) == 4 ? 2 : 1;
}

static void append_axis(Map *map, int axis, int64_t extent) {
    map->axes[2L * map->rank] = axis;
    map->axes[2L * map->rank++ + 1] = extent;
}

static void add_axis(Map *map, int axis, int64_t extent) {
    for (int64_t i = 0; i < map->rank; i++)
        if (map->axes[2 * i] == axis)
            return;
    if (axis != NO_AXIS)
        append_axis(map, axis, extent);
}

static void add_outer_axis(const Grid *grid, Map *map, int axis, int64_t extent) {
    int source_axis = NO_AXIS;
    int64_t step = box_step(map->view, axis, &source_axis);
    AxisTrace trace = step > 1 ? trace_axis(grid, map->view->op->args[0], source_axis)
                               : trace_axis(grid, map->view, axis);
    if (step > 1 && trace.root_axis != NO_AXIS) {
        map->gaps[map->rank] = step - 1;
        map->has_gaps = true;
    }
    add_axis(map, trace.root_axis, extent);
}

static int sliding_root_axis(const Lowering *self, const Map *map) {
    return map->slides == NO_AXIS ? NO_AXIS
                                  : trace_axis(self->grid, map->view, map->slides).root_axis;
}

// The axes that the host describes itself have no number, and an extent and a stride as operands.
static void describe_sliding(Lowering *self, const Map *map, Op *descriptor, int64_t *axes) {
    Builder host = builder_before(self->kernel, descriptor);
    int rows = sliding_root_axis(self, map);
    Value *stride = build_value(&host, OP_STRIDE, scalar_type(ELEMENT_I64), 1, descriptor->args);
    stride->op->attr.axis = rows;
    stride = build_by(&host, ARITH_MUL, stride, element_bits(descriptor->args[0]->type.element));
    stride = build_by(&host, ARITH_DIV, stride, 8);
    Value *far = build_int(&host, FAR);
    Value *given[] = {
        build_int(&host, LAST_ROW + 1),
        stride,
        far,
        must_fold_axes(map->view) ? build_int(&host, UNIT_BYTES) : stride,
        far,
        build_by(&host, ARITH_AND, build_unary(&host, ARITH_NEG, stride), wrapping_stride - 1)};
    for (int i = 0; i < COUNT_OF(given); i++)
        op_add_arg(self->kernel, descriptor, given[i]);
    for (int64_t i = 0; i < map->rank; i++)
        axes[2 * i] = axes[2 * i] == rows ? NO_AXIS : axes[2 * i];
}

static Value *describe(Lowering *self, const Map *map) {
    Arena *arena = self->grid->arena;
    Op *root = view_root(map->view);
    Type type = {.kind = KIND_DESCRIPTOR};
    Value *descriptor = build_value(&self->host, OP_TENSOR_MAP, type, 1, &root->result);
    descriptor->name = arena_format(arena, "%s_map", view_name(map->view));
    int64_t axes[2 * MAX_RANK];
    memcpy(axes, map->axes, sizeof axes);
    if (map->slides != NO_AXIS)
        describe_sliding(self, map, descriptor->op, axes);
    descriptor->op->attr =
        (Attributes){.list = int_list(arena, 2 * map->rank, axes),
                     .gaps = int_list(arena, map->has_gaps ? map->rank : 0, map->gaps),
                     .swizzle = map->swizzle,
                     .writes = map->writes,
                     .adds = map->adds};
    if (self->first_thread.region) {
        Builder here = self->builder;
        self->builder = builder_before(self->kernel, self->first_thread.region->first);
        lane_call(self, INTRINSIC_MAP_PREFETCH, NO_IMMEDIATES, VALUES(descriptor));
        self->builder = here;
    }
    return descriptor;
}

static bool same_descriptor(const Lowering *self, const Map *a, const Map *b) {
    return view_root(a->view) == view_root(b->view) && a->rank == b->rank &&
           memcmp(a->axes, b->axes, sizeof a->axes) == 0 &&
           memcmp(a->gaps, b->gaps, sizeof a->gaps) == 0 && a->swizzle == b->swizzle &&
           a->writes == b->writes && a->adds == b->adds &&
           sliding_root_axis(self, a) == sliding_root_axis(self, b);
}

// The map's axes are in the order of the shared tile's, whatever their order in the tensor.
Map make_map(Lowering *self, const Op *op, int inner, const int64_t *box, int swizzle) {
    bool writes = op->kind == OP_BOX_STORE;
    Value *view = op->args[writes ? 0 : 1];
    Grid *grid = self->grid;
    Map map = {view, .slides = op->attr.axis, .swizzle = swizzle, .writes = writes,
               .adds = op->attr.adds};
    bool folds = map.slides != NO_AXIS && must_fold_axes(view);
    add_axis(&map, trace_axis(grid, view, inner).root_axis, box[inner] * per_byte(view));
    for (int axis = view->type.rank - 1; axis >= 0; axis--)
        add_outer_axis(grid, &map, axis, box[axis]);
    for (int axis = view_root(view)->arg_count - 1; axis >= 0 && !folds; axis--)
        add_axis(&map, axis, 1);
    for (int i = 0; i < 2 && map.slides != NO_AXIS; i++)
        append_axis(&map, NO_AXIS, 1);
    for (int i = 0; i < self->maps.count && !map.descriptor; i++)
        if (same_descriptor(self, &self->maps.items[i], &map))
            map.descriptor = self->maps.items[i].descriptor;
    if (!map.descriptor) {
        map.descriptor = describe(self, &map);
        PUSH(grid->arena, &self->maps, map);
    }
    return map;
}

Cut measure_cut(Lowering *self, Value *view, int axis, Value *first_row) {
    Value *position[MAX_RANK] = {0};
    for (int i = 0; i < view->type.rank; i++)
        position[i] = i == axis ? first_row : lane_int(self, 0);
    if (axis == NO_AXIS)
        return (Cut){.reaches = build_bool(&self->builder, true),
                     .is_awkward = build_bool(&self->builder, false)};
    // No extent is known to be a multiple of so long a run, so each view on the way has its say.
    Cut cut = {first_row, locate_run(self, view, position, axis, (int64_t)1 << 31), NULL, NULL};
    cut.reaches = lane_with(self, ARITH_LT, lane_int(self, 0), cut.corner.count);
    cut.is_awkward =
        lane_with(self, ARITH_AND, cut.reaches, build_not(&self->builder, cut.corner.present));
    return cut;
}

static Value *or_zero(Lowering *self, const Cut *cut, Value *value) {
    return build_select(&self->builder, cut->corner.present, value, lane_int(self, 0));
}

static Value *anchor_of(Lowering *self, const Map *map, const Cut *cut) {
    Place last = cut->corner;
    int rows = sliding_root_axis(self, map);
    last.position[rows] =
        lane_with(self, ARITH_ADD, last.position[rows], lane_by(self, ARITH_SUB, last.count, 1));
    if (!must_fold_axes(map->view))
        return or_zero(self, cut, last.position[rows]);
    for (int64_t i = 0; i < map->rank - 2; i++)
        if (map->axes[2 * i] != rows)
            last.position[map->axes[2 * i]] = lane_int(self, 0);
    int64_t unit = 8 * UNIT_BYTES / element_bits(last.root->result->type.element);
    return or_zero(self, cut, lane_by(self, ARITH_DIV, element_number(self, &last), unit));
}

// A coordinate has 32 bits. One that is clamped stays outside the tensor, and stays aligned.
static Value *clamped(Lowering *self, Value *coordinate) {
    if (facts_within(self->kernel, coordinate, -INT32_MAX / 4 * 3, INT32_MAX / 4 * 3))
        return coordinate;
    return lane_by(self, ARITH_MIN, lane_by(self, ARITH_MAX, coordinate, -REGULAR_EXTENT_LIMIT),
                   REGULAR_EXTENT_LIMIT);
}

static Value *coordinate_on(Lowering *self, const Map *map, const Cut *cut, const Place *place,
                            Value *const *position, int64_t i) {
    int axis = (int)map->axes[2 * i];
    if (axis == NO_AXIS)
        return i == map->rank - 1 ? lane_int(self, LAST_ROW) : anchor_of(self, map, cut);
    if (axis == sliding_root_axis(self, map)) {
        Value *row = lane_with(self, ARITH_SUB, position[map->slides], cut->first_row);
        return lane_with(self, ARITH_SUB, lane_by(self, ARITH_ADD, row, LAST_ROW + 1),
                         or_zero(self, cut, cut->corner.count));
    }
    bool in_bytes = i == 0 && per_byte(map->view) > 1;
    return clamped(self, in_bytes ? lane_by(self, ARITH_SHR, place->position[axis], 1)
                                  : place->position[axis]);
}

void add_coordinates(Lowering *self, Op *call, const Map *map, const Cut *cut,
                     Value *const *position) {
    Builder after = self->builder;
    self->builder.before = call;
    Place place = locate_run(self, map->view, position, NO_AXIS, 1);
    for (int64_t i = 0; i < map->rank; i++)
        op_add_arg(self->kernel, call,
                   lane_i32(self, coordinate_on(self, map, cut, &place, position, i)));
    self->builder = after;
}
