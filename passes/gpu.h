// What the GPU passes share. Each pass works on one grid; `gpu.c` lists their order.
#ifndef TILEC_PASSES_GPU_H
#define TILEC_PASSES_GPU_H

#include "ir/builder.h"
#include "ir/cluster.h"
#include "ir/facts.h"
#include "ir/figure.h"
#include "passes/passes.h"
#include "support/integers.h"

typedef struct {
    Kernel *kernel;
    Arena *arena;
    Diagnostics *diagnostics;
    const GpuOptions *options;
    const Target *target;
    Op *op; // the grid; after lowering, its launch
    Region *body;
    int number;     // among the kernel's grids
    OpList written; // the root of each tensor that the grid writes
} Grid;

#define CHOSE(grid, op, ...)                                                                       \
    report((grid)->diagnostics, SEVERITY_CHOICE, (op)->location, __VA_ARGS__)
#define REFUSED(grid, op, ...)                                                                     \
    report((grid)->diagnostics, SEVERITY_REFUSAL, (op)->location, __VA_ARGS__)
#define WARN(grid, op, ...)                                                                        \
    report((grid)->diagnostics, SEVERITY_WARNING, (op)->location, __VA_ARGS__)

static inline int grid_warps(const Grid *grid) {
    return grid->op->attr.threads / grid->target->lanes;
}

static inline Type map_points(const Op *map) {
    return (Type){.kind = KIND_TILE, .rank = map->attr.list.count, .shape = map->attr.list.items};
}

static inline bool is_async_product(const Op *op) {
    return op && op->kind == OP_MMA && op->attr.async;
}

static inline bool is_zero_tile(const Value *tile) {
    const Op *splat = defined_by(tile, OP_BROADCAST);
    const Op *constant = splat ? defined_by(splat->args[0], OP_CONSTANT) : NULL;
    return constant && constant->attr.value == 0;
}

static inline bool has_scales(const Op *mma) {
    return mma->arg_count > 3;
}

enum {
    THIN_PRODUCT = 512,         // a result with fewer elements cannot give four warps a part each
    LONGEST_WHOLE_TILE = 16384, // a block with a longer one is spread over a cluster, if it can be
};

// That share out K, each with sums of its own.
static inline int64_t depth_warps(const Op *mma) {
    return mma->result->type.rank > 2 ? mma->result->type.shape[2] : 1;
}

// Programs are written for NVIDIA's GPUs, which copy asynchronously and have 99 KB or more. On any
// other, their tiles are made to fit.
static inline bool has_little_shared_memory(const Target *target) {
    return target->shared_bytes < 96 * 1024 || !target->has_async_copy;
}

// ---- gpu.c: trying out a change during `fit`

Grid copy_for_trial(const Grid *grid); // alone in a copy of its kernel, whose messages are dropped
int64_t excess_in_trial(const Grid *trial); // its `shared_excess`, once every tile has been made

// ---- The passes

void admit_cluster(Grid *grid);
void expand_for_gpu(Grid *grid);
void refuse_unsupported(Grid *grid);
void hoist_operands(Grid *grid);
void swap_operands(Grid *grid);
void contract_sums(Grid *grid);
void choose_threads(Grid *grid);
void form_workers(Grid *grids, int count); // of an engine
void lift_accesses(Grid *grid);
void skip_idle_masks(Grid *grid);
void form_copies(Grid *grid);
void fit_tiles(Grid *grid);
void select_native_products(Grid *grid);
void select_scaled_products(Grid *grid);
void tensorize(Grid *grid);
void route_loads(Grid *grid);
void widen_copies(Grid *grid);
void pack_nibbles(Grid *grid);
void split_staged_copies(Grid *grid);
void prefetch_registers(Grid *grid);
void sink_staged_loads(Grid *grid);
void spread_over_cluster(Grid *grid);
void assign_layouts(Grid *grid);
void measure_pressure(Grid *grid);
void defer_sums(Grid *grid);
void exchange_through_shared(Grid *grid);
void add_meeting_signals(Grid *grid);
void move_overflow(Grid *grid);
void plan_box_stores(Grid *grid);
void plan_row_adds(Grid *grid);
void pipeline_loads(Grid *grid);
void schedule_blocks(Grid *grid);
void choose_residents(Grid *grid);
void chain_grids(Grid *grid);
void rotate_loops(Grid *grid);
void plan_tensor_memory(Grid *grid);
void pack_shared(Grid *grid);
void insert_barriers(Grid *grid);
void place_product_waits(Grid *grid);
void take_turns(Grid *grid);
void lower_to_lanes(Grid *grid);
void lower_engine(Grid *grids, int count); // may decline, and leave the kernel unusable
void narrow_integers(Grid *grid);

// ---- access.c: what memory an operation touches, and how a view lies in it

typedef struct {
    Op *root;
    bool writes;
} Touch;

typedef VECTOR(Touch) TouchList;

// The operation's own accesses, the positions of its gathers included, and not its regions'.
void add_touches(Arena *arena, const Op *op, TouchList *touches);
// Every operation that uses a view of this root, other than to make another view.
OpList root_users(Arena *arena, const Op *root);
TensorClass tensor_class(const Grid *grid, const Op *root);
bool may_alias(const Grid *grid, const Op *a, const Op *b);
bool gathers_through_memory(const Op *op);              // an `index` with positions in a temporary
bool is_read_only(const Grid *grid, const Value *view); // a tensor that the grid leaves alone
// Whether anything strictly between two operations may write the view. `from` dominates `to`.
bool waits_for_ranks(const Grid *grid);
bool written_between(const Grid *grid, const Value *view, const Op *from, const Op *to);
const char *view_name(const Value *view);

// One axis of a view, followed to its root.
typedef struct {
    int root_axis;     // that neighbours are neighbours along, or NO_AXIS
    int64_t alignment; // in elements, of position 0 in every view on the way
    bool ascending;    // no start is negative
    bool even;         // every range on the way has an even extent
} AxisTrace;

AxisTrace trace_axis(const Grid *grid, const Value *view, int axis);
// How many neighbours along `axis` one aligned access of up to 16 bytes can take. Of a 4-bit type
// that is 1, or whole words.
int64_t vector_run(const Grid *grid, const Value *view, int axis);
int contiguous_axis(const Grid *grid, const Value *view); // or NO_AXIS
// A copy of the view's chain that starts from `base` in place of its root.
Value *rebase_view(Builder *builder, Value *view, Value *base);
// `extent` positions of one axis of a view that has two.
Value *build_range(Builder *builder, Value *view, int axis, int64_t start, int64_t extent);

// A formula is a tile with no layout and no storage: any element can be worked out by any thread,
// from scalars and its position, in a few steps.
bool is_formula(const Value *tile);

// ---- tile_parts.c

int panel_axis(
    const Value *view); // of a copy's destination: that along which its tile is contiguous

// ---- chain.c

bool is_constant(const Grid *grid, const Value *view); // from before the grid's launch to its end

// ---- clusters.c

// Whether the view is of another block's tile, or of one that other blocks write.
bool involves_neighbours(const Value *view);

// ---- shared_tile.c: how a shared tile lies in memory

// All other axes are flattened into rows, and the contiguous one is cut into panels of `swizzle`
// bytes, or left whole. Within a panel, a row's 16-byte pieces are permuted by the row's number.
typedef struct {
    int64_t element_bytes, rows, panel_elements, panel_bytes;
    int64_t stage_bytes, alignment;
} SharedGeometry;

SharedGeometry shared_geometry(const Op *alloc);
enum { NARROWEST_PANEL = 32 }; // in bytes
void orient_shared_tile(Op *alloc, int contiguous_axis);
Value *build_shared_tile(Builder *builder, Type type, const char *name);
int64_t storage_bytes(Element element); // a type under 8 bits takes a byte, unless repacked

// ---- pack_shared.c

int64_t shared_bytes_needed(Grid *grid);

// ---- updates.c. Needs assigned layouts.

const Op *updating_store(const Op *load); // that replaces all that it read; or NULL

// ---- pipeline.c

bool has_room_for_two_stages(Grid *grid); // of every tile that a pipelined loop copies

// ---- tensor_memory.c

int64_t tensor_control_bytes(const Grid *grid); // of shared memory, after all the tiles

// ---- overflow.c

bool has_overflow(const Grid *grid); // if so, it may have only one block for each processor
Value *build_overflow_blocks(Builder *host, const Op *grid); // that many, in whole clusters

// ---- slice.c: the part of a region that an operation's operands and execution depend on

typedef struct {
    Grid *grid;
    const Region *region;
    bool *values, *ops; // by id
    int value_count, op_count;
    const char *obstacle; // why the slice cannot run apart from the rest, or NULL
} Slice;

Slice slice_start(Grid *grid, const Region *region);
void slice_add_value(Slice *slice, const Value *value);
void slice_add_control(Slice *slice,
                       const Op *op); // the loops and conditions around it, and itself
bool slice_has(const Slice *slice, const Value *value);

// Clones the slice, but for the operations that `replace` says it has dealt with.
typedef bool (*SliceHook)(void *context, Builder *builder, Op *op, ValueMap *map);
void slice_clone(const Slice *slice, Builder *builder, ValueMap *map, SliceHook replace,
                 void *context);

// ---- native_scaled.c

const Layout *mma_scales_layout(const Grid *grid, const Op *mma, int operand);

// ---- scaled_products.c

bool half_holds(Element half, Element element); // whether f16 or bf16 has every value of that type
// Positions of one axis of a tile that has two.
Value *build_tile_part(Builder *builder, Value *tile, int axis, int64_t start, int64_t extent);
void decode_whole(Grid *grid, Op *product); // to a plain one, if its scales can go in its operands
Op *sum_with(const Op *product); // the sum that is its only use, and can join it; or NULL
void replace_product(Op *product, Op *sum, Value *total);
bool needs_promotion(const Grid *grid, const Op *product); // its sums must move to f32 in parts

// ---- tensorize.c

const MatrixInstruction *mma_instruction(const Grid *grid, const Op *mma); // NULL for scalar code
// Of the accumulator (NULL if any will do), and of an instruction's operands over `depth` of K.
const Layout *mma_result_layout(const Grid *grid, const Op *mma);
const Layout *mma_operand_layout(const Grid *grid, const Op *mma, int operand, int64_t depth);
bool feeds_async_product(const Grid *grid, const Op *root);

// ---- thin_products.c

bool reads_long_runs(const Grid *grid, const Op *mma); // along K, which no swizzle speeds up

// ---- assign_layouts.c

// For an operation that has no tile with a layout: one that suits its view, if it has one.
const Layout *default_layout(const Grid *grid, Type type, const Value *view);

// ---- stage_copies.c

// Lets the tile behind a product's operand run along K, if the target has no load that transposes.
void turn_for_plain_loads(const Grid *grid, const Op *product, const Value *view, int k_axis);
bool turns_in_registers(const Grid *grid, const Value *to); // no matrix load or store can do it
// For a tile on its way to shared memory that runs along its other axis; or NULL.
const Layout *turning_layout(const Grid *grid, const Value *from, const Value *to);

// ---- exchange.c. Both need assigned layouts.

int64_t warps_combined(const Op *op); // whose totals a reduction or scan joins; 1 for any other
bool changes_threads(const Grid *grid, const Op *op); // in any other way than that

// ---- plan_atomics.c

typedef struct {
    int axis;             // that the destination is contiguous along, or NO_AXIS
    int64_t run;          // of neighbours that one instruction can take
    const char *obstacle; // why that is 1, or NULL
} AtomicPlan;

AtomicPlan plan_atomic(const Grid *grid, const Op *atomic);

// ---- box_views.c

// NULL if the view is a box of its root, clipped by nothing else; otherwise why not.
const char *not_a_box(const Grid *grid, const Value *view, bool *starts_inside);
// The step of a view's own range along `axis`, if TMA can take that; else 1. If it is more, this
// also gives the axis of the view's source that it runs along.
int64_t box_step(const Value *view, int axis, int *source_axis);
// Of a box that an inner view may cut short, the axis that its map slides along; else NO_AXIS.
// Ask it of the view that had no obstacle, and keep the answer: less may be known of a clone.
int sliding_axis(const Grid *grid, const Value *view);
bool must_fold_axes(const Value *view); // to leave room for those of a sliding map
// NULL if TMA can move the view to or from a shared tile contiguous along `axis`; else why not.
const char *box_obstacle(const Grid *grid, const Value *view, int axis, bool writes);
// NULL if nothing in the grid depends on when the write lands; else why not.
const char *ordering_obstacle(const Grid *grid, const Op *store);
// Gives a write a third operand, a shared tile of its own, if the loads can spare the room.
bool add_store_buffer(Grid *grid, Op *store, Type type, bool of_boxes);

// ---- row_adds.c

// What a warp holds of a tile in its first registers, as rows of neighbours in a tensor.
typedef struct {
    const Layout *layout;     // of [rows, width], within one warp; NULL if none is worth sending
    const Layout *row_layout; // with a row's number as the register's, where it is in the tile
    int axis;                 // of the tile, along the rows
    int64_t rows, width;
} Panel;

Panel warp_panel(const Grid *grid, const Value *view, const Value *tile);

#endif
