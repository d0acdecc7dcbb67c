// A shared tile that several copies fill, each a fixed part of it: pages of a cache, or operands
// side by side. Such copies run ahead together, as one does that fills a whole tile.
#include "passes/pipeline.h"

enum { MOST_PARTS = 32, SWIZZLE_ROWS = 8, BOX_ALIGNMENT = 128 };

typedef struct {
    int64_t start[MAX_RANK];
    const int64_t *extent;
} Part;

static bool splits_rows(const Value *view) {
    const Op *split = defined_by(view, OP_RESHAPE);
    int last = view->type.rank - 1;
    return split &&
           (split->args[0]->op == view_root(view) || defined_by(split->args[0], OP_SLOT)) &&
           last > 0 && split->attr.list.items[last] != split->attr.list.items[last - 1];
}

int panel_axis(const Value *view) {
    return splits_rows(view) ? view->type.rank - 1 : view_root(view)->attr.axis;
}

static bool find_part(const Value *view, Part *part) {
    const Op *tile = view_root(view);
    *part = (Part){.extent = view->type.shape};
    if (view->op == tile || splits_rows(view))
        return true;
    if (view->op->kind != OP_INDEX || view->op->args[0] != tile->result)
        return false;
    Selection selections[2 * MAX_RANK];
    int count = index_selections(view->op, selections);
    for (const Selection *entry = selections; entry < selections + count; entry++)
        if (entry->kind != SUBSCRIPT_ALL &&
            (entry->kind != SUBSCRIPT_RANGE || !value_is(entry->args[2], 1) ||
             !value_constant(entry->args[0], &part->start[entry->from]) ||
             part->start[entry->from] < 0 ||
             part->start[entry->from] >
                 tile->result->type.shape[entry->from] - part->extent[entry->from]))
            return false;
    return true;
}

static bool are_apart(const Op *a, const Op *b) {
    Part first;
    Part second;
    if (splits_rows(a->args[0]) || splits_rows(b->args[0]) || !find_part(a->args[0], &first) ||
        !find_part(b->args[0], &second))
        return false;
    for (int axis = 0; axis < a->args[0]->type.rank; axis++)
        if (first.start[axis] + first.extent[axis] <= second.start[axis] ||
            second.start[axis] + second.extent[axis] <= first.start[axis])
            return true;
    return false;
}

const char *find_fills(const Grid *grid, const Op *copy, OpList *fills) {
    const Op *tile = view_root(copy->args[0]);
    Part part;
    if (tile->kind != OP_ALLOC || tile->result->type.space != SPACE_SHARED ||
        !find_part(copy->args[0], &part))
        return "it fills a part of a tile that is not fixed";
    for (Op *op = copy->parent->first; op; op = op->next) {
        if (op->kind != OP_COPY || view_root(op->args[0]) != tile)
            continue;
        for (int i = 0; i < fills->count; i++)
            if (i == MOST_PARTS || !are_apart(fills->items[i], op))
                return "something else writes its tile";
        PUSH(grid->arena, fills, op);
    }
    return NULL;
}

// A box is written densely, a panel at a time, from the start of a swizzle pattern.
const char *part_obstacle(const Value *view) {
    const Op *tile = view_root(view);
    if (view->op == tile)
        return NULL;
    if (splits_rows(view))
        return tile->attr.axis == tile->result->type.rank - 1
                   ? NULL
                   : "it splits the tile's contiguous axis";
    Part part;
    find_part(view, &part);
    SharedGeometry geometry = shared_geometry(tile);
    int inner = tile->attr.axis;
    if (view->type.rank != 2 || part.start[inner] % geometry.panel_elements ||
        part.extent[inner] % geometry.panel_elements)
        return "it fills a part of a tile that is not whole rows of a panel";
    int64_t row = part.start[1 - inner];
    if (tile->attr.swizzle ? row % SWIZZLE_ROWS
                           : row * geometry.panel_elements * geometry.element_bytes % BOX_ALIGNMENT)
        return "it fills a part of a tile that starts inside a swizzle pattern, or between "
               "multiples of 128 bytes";
    return NULL;
}

static const Op *selection_of(const Op *copy) {
    const Op *op = copy->args[0]->op;
    return op->kind == OP_INDEX || op->kind == OP_RESHAPE ? op : NULL;
}

void slice_add_copy(Slice *slice, const Op *copy) {
    const Op *part = selection_of(copy);
    for (int i = 1; part && i < part->arg_count; i++)
        slice_add_value(slice, part->args[i]);
    slice_add_value(slice, copy->args[1]);
    slice_add_control(slice, copy);
}

Value *build_destination(Builder *builder, const Op *copy, Value *slot, ValueMap *map) {
    Value *buffer = build_slot(builder, view_root(copy->args[0])->result, slot);
    const Op *part = selection_of(copy);
    if (!part)
        return buffer;
    Op *index = build_shell(builder, part, map);
    op_set_arg(index, 0, buffer);
    return index->result;
}

// ---- Loops over the parts

static bool only_fills_parts(const Op *loop, int64_t steps) {
    int64_t parts = 0;
    WALK (op, loop->regions[0]) {
        if (op->kind == OP_COPY && op->parent == loop->regions[0] &&
            defined_by(op->args[0], OP_INDEX))
            parts++;
        else if ((op_own_effects(op) & ~(unsigned)(READS | ENDS)) ||
                 (op->result && op->result->type.kind == KIND_TILE && !is_formula(op->result)))
            return false;
    }
    return parts > 0 && steps <= MOST_PARTS && parts * steps <= 4L * MOST_PARTS;
}

void unroll_part_loops(Grid *grid) {
    OpList loops = collect_ops(grid->arena, grid->body, OP_FOR);
    for (int i = 0; i < loops.count && grid->target->has_async_copy; i++) {
        Op *loop = loops.items[i];
        const Region *body = loop->regions[0];
        int64_t steps = 0;
        if (loop->result_count > 0 || !pipelined_loop(loop) || !value_is(loop->args[0], 0) ||
            !value_constant(loop->args[1], &steps) || !only_fills_parts(loop, steps))
            continue;
        Builder builder = builder_before(grid->kernel, loop);
        for (int64_t step = 0; step < steps; step++) {
            ValueMap map = {.arena = grid->arena};
            map_set(&map, body->args[0], build_int(&builder, step));
            for (const Op *op = body->first; op != body->last; op = op->next)
                build_clone(&builder, op, &map);
        }
        op_erase(loop);
    }
}
