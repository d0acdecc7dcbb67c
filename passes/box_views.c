// Which views are boxes of their tensor or tile, and which of those TMA can move.
//
// TMA clips a box at its tensor's edges. A view on the way to the box, such as one sequence of
// many, has edges of its own. Those of one axis can be met by a sliding map (see `lower/maps.c`).
#include "passes/gpu.h"

// A start that is known to lie within this of 0, but may be below it, seems meant to.
enum { MOST_MAP_AXES = 5, SLIDING_AXES = 2, HALO = 1 << 20 };
enum { LONGEST_STEP = 8, LONGEST_REACH = 256 };

typedef struct {
    const char *obstacle; // why it is no box at all, or NULL
    unsigned cut_axes;    // of the box, that an inner view may cut short
    bool may_be_cut;      // along those, or away altogether
    bool starts_inside, has_halo, has_step;
} Edges;

// Whether the positions that a subscript selects are all inside the view that it indexes.
static bool stays_inside(const Grid *grid, const Selection *entry, const Value *source) {
    int64_t extent = 1;
    if (entry->kind == SUBSCRIPT_RANGE && !value_constant(entry->args[1], &extent))
        return false;
    int64_t limit = source->type.shape[entry->from];
    return limit != DYNAMIC && facts_within(grid->kernel, entry->args[0], 0, limit - extent);
}

static bool is_whole_axis(const Value *view, int axis) {
    for (const Op *root = view_root(view); view->op != root; view = view->op->args[0]) {
        int last = view->type.rank - 1;
        if (view->op->kind == OP_TRANSPOSE && axis >= last - 1)
            axis = 2 * last - 1 - axis;
        if (view->op->kind != OP_INDEX)
            continue;
        Selection selections[2 * MAX_RANK];
        index_selections(view->op, selections);
        const Selection *entry = selections;
        while (entry->to != axis)
            entry++;
        if (entry->kind != SUBSCRIPT_ALL)
            return false;
        axis = entry->from;
    }
    return true;
}

int64_t box_step(const Value *view, int axis, int *source_axis) {
    Selection selections[2 * MAX_RANK];
    int count = view->op->kind == OP_INDEX ? index_selections(view->op, selections) : 0;
    for (const Selection *entry = selections; entry < selections + count; entry++) {
        int64_t step = 1;
        int64_t extent = view->type.shape[axis];
        if (entry->to != axis || entry->kind != SUBSCRIPT_RANGE ||
            !value_constant(entry->args[2], &step) || step < 1 || step > LONGEST_STEP ||
            extent == DYNAMIC || extent * step > LONGEST_REACH ||
            !is_whole_axis(view->op->args[0], entry->from))
            continue;
        *source_axis = entry->from;
        return step;
    }
    return 1;
}

// `axes` holds the bit of the box's axis that the selection leads to, or none.
static void note_selection(const Grid *grid, const Selection *entry, const Value *source,
                           unsigned axes, Edges *edges) {
    if (entry->kind == SUBSCRIPT_ALL || entry->kind == SUBSCRIPT_NEW || edges->obstacle)
        return;
    if (entry->kind == SUBSCRIPT_GATHER || entry->kind == SUBSCRIPT_ZIP)
        edges->obstacle = "it gathers";
    if (edges->obstacle)
        return;
    int64_t lowest = facts_of(grid->kernel, entry->args[0]).low;
    edges->starts_inside &= lowest >= 0;
    edges->has_halo |= lowest < 0 && lowest > -HALO && axes;
    if (is_whole_axis(source, entry->from) || stays_inside(grid, entry, source))
        return;
    edges->may_be_cut = true;
    edges->cut_axes |= axes;
}

static Edges trace_edges(const Grid *grid, const Value *view) {
    const Op *root = view_root(view);
    for (const Value *link = view; link->op != root; link = link->op->args[0])
        if (link->op->kind == OP_RESHAPE)
            return (Edges){.obstacle = "it splits an axis"};
    const Value *box = view;
    Edges edges = {.starts_inside = true};
    unsigned leads_to[MAX_RANK] = {0};
    for (int axis = 0; axis < view->type.rank; axis++)
        leads_to[axis] = 1U << axis;
    for (; view->op != root; view = view->op->args[0]) {
        unsigned outer[MAX_RANK];
        for (int axis = 0, last = view->type.rank - 1; axis <= last; axis++) {
            bool swaps = view->op->kind == OP_TRANSPOSE && axis >= last - 1;
            outer[axis] = leads_to[swaps ? 2 * last - 1 - axis : axis];
        }
        for (int axis = 0; axis < view->type.rank; axis++)
            leads_to[axis] = outer[axis];
        Selection selections[2 * MAX_RANK];
        int count = view->op->kind == OP_INDEX ? index_selections(view->op, selections) : 0;
        for (const Selection *entry = selections; entry < selections + count; entry++) {
            unsigned axes = entry->to >= 0 ? outer[entry->to] : 0;
            if (entry->kind == SUBSCRIPT_RANGE && !value_is(entry->args[2], 1)) {
                edges.has_step = true;
                if (view != box || box_step(box, entry->to, &(int){0}) == 1)
                    edges.obstacle = "it has a step";
            }
            note_selection(grid, entry, view->op->args[0], axes, &edges);
            if (entry->from >= 0)
                leads_to[entry->from] = axes;
        }
    }
    return edges;
}

const char *not_a_box(const Grid *grid, const Value *view, bool *starts_inside) {
    Edges edges = trace_edges(grid, view);
    *starts_inside = edges.starts_inside;
    if (!edges.obstacle && edges.has_step)
        return "it has a step";
    if (!edges.obstacle && edges.may_be_cut)
        return "it may cross the edge of a view inside the tensor";
    return edges.obstacle;
}

static int cut_axis(const Grid *grid, const Value *view, Edges edges) {
    int inner = contiguous_axis(grid, view);
    for (int axis = 0; axis < view->type.rank && edges.may_be_cut; axis++)
        if (axis != inner && trace_axis(grid, view, axis).root_axis != NO_AXIS &&
            (edges.cut_axes & ~(1U << axis)) == 0)
            return axis;
    return NO_AXIS;
}

bool must_fold_axes(const Value *view) {
    return view_root(view)->arg_count + SLIDING_AXES > MOST_MAP_AXES;
}

static const char *sliding_obstacle(const Grid *grid, const Value *view, Edges edges) {
    if (cut_axis(grid, view, edges) == NO_AXIS)
        return "a view inside the tensor may cut its rows short, or two of its axes";
    if (edges.has_halo)
        return "it may start before a view inside the tensor";
    if (must_fold_axes(view) && (view->type.rank + SLIDING_AXES > MOST_MAP_AXES ||
                                 !tensor_class(grid, view_root(view)).small))
        return "it may cross the edge of a view inside a large tensor of over three axes";
    return NULL;
}

int sliding_axis(const Grid *grid, const Value *view) {
    return cut_axis(grid, view, trace_edges(grid, view));
}

const char *box_obstacle(const Grid *grid, const Value *view, int axis, bool writes) {
    const Op *root = view_root(view);
    TensorClass tensor = tensor_class(grid, root);
    Element element = view->type.element;
    Edges edges = trace_edges(grid, view);
    if (edges.obstacle)
        return edges.obstacle;
    if (edges.has_step && (writes || edges.may_be_cut))
        return "it has a step";
    if (root->arg_count > MOST_MAP_AXES || element_bits(element) < 8)
        return "the tensor has more than five axes, or packed elements";
    if (contiguous_axis(grid, view) != axis)
        return "the tensor is not contiguous along the tile's rows";
    if (root->kind != OP_TENSOR && !tensor.regular)
        return "a `global` tensor's extents must be known to be under 2^30, as by a `require`";
    if (tensor.alignment < 16 || !tensor.regular)
        return "the tensor's address and strides are not positive multiples of 16 bytes";
    if (vector_run(grid, view, axis) * storage_bytes(element) < 16)
        return "its rows may start or end between multiples of 16 bytes";
    if (edges.may_be_cut)
        return sliding_obstacle(grid, view, edges);
    return writes && !edges.starts_inside ? "it may start before the tensor" : NULL;
}
