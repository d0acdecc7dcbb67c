// Turns each product into an `mma` with the best instruction of the target's table that fits it, or
// with scalar code, which always does. Operands are read where they lie in shared memory, or staged
// there; a left operand that is already in registers may stay. A sum with the product joins it.
#include "passes/tensorize.h"

#include "passes/tensor_memory.h"

// The language promises that sums of 8-bit floats reach f32 this often.
enum { FP8_TERMS = 128, SPARE_REGISTERS = 32, SQUARE_EXTENT = 32 };

// What the rest of the block asks of every product.
typedef struct {
    bool whole_rows;     // should stay within a warp
    int64_t spare_bytes; // of shared memory; if negative, an operand may have to leave it
} Needs;

const MatrixInstruction *mma_instruction(const Grid *grid, const Op *mma) {
    const Target *target = grid->target;
    if (mma->attr.index < 0)
        return NULL;
    return (has_scales(mma) ? target->scaled_instructions : target->instructions)[mma->attr.index];
}

static Layout *fragment_layout(Arena *arena, const Fragment *fragment) {
    Layout *layout = NEW(arena, Layout);
    for (int i = 0; i < COUNT_OF(fragment->registers) && fragment->registers[i].radix; i++)
        layout_add(arena, layout, OWNER_REGISTER, fragment->registers[i]);
    for (int i = 0; i < COUNT_OF(fragment->lanes) && fragment->lanes[i].radix; i++)
        layout_add(arena, layout, OWNER_LANE, fragment->lanes[i]);
    return layout;
}

// Repeats an instruction's fragment over the tile. Warps take the rows in turn, so that a group of
// them is one above the other, and the columns in blocks. Registers go through K, columns, rows.
const Layout *repeat_fragment(const Grid *grid, const Op *mma, const Fragment *fragment, int rows,
                              int columns, int64_t depth) {
    const MatrixInstruction *instruction = mma_instruction(grid, mma);
    const int64_t *shape = mma->result->type.shape;
    int64_t row_warps = mma->attr.list.items[0];
    int64_t column_warps = mma->attr.list.items[1];
    Arena *arena = grid->arena;
    Layout *layout = fragment_layout(arena, fragment);
    int k_axis = rows == COPIES ? 0 : 1;
    if (depth > 0)
        layout_extend(arena, layout, OWNER_REGISTER, k_axis, depth / instruction->k);
    layout_extend(arena, layout, OWNER_WARP, rows, row_warps);
    if (columns != COPIES)
        layout_extend(arena, layout, OWNER_REGISTER, columns,
                      divide_up(shape[1], instruction->n * column_warps));
    layout_extend(arena, layout, OWNER_WARP, columns, column_warps);
    if (rows != COPIES)
        layout_extend(arena, layout, OWNER_REGISTER, rows,
                      divide_up(shape[0], instruction->m * row_warps));
    layout_extend(arena, layout, OWNER_WARP, rows == COPIES || columns == COPIES ? k_axis : 2,
                  depth_warps(mma));
    layout_extend(arena, layout, OWNER_WARP, COPIES,
                  grid_warps(grid) / row_warps / column_warps / depth_warps(mma));
    return layout;
}

// Scalar code loads a row and a column for each thread's part of the result, so that part should be
// square. NULL for a result too thin to allow it.
static const Layout *square_parts(const Grid *grid, const Op *mma) {
    const int64_t *shape = mma->result->type.shape;
    if (shape[0] < SQUARE_EXTENT || shape[1] < SQUARE_EXTENT)
        return NULL;
    Layout *layout = NEW(grid->arena, Layout);
    int64_t lanes[] = {4, grid->target->lanes / 4};
    for (int axis = 1; axis >= 0; axis--) {
        int64_t run = min_int(vector_run(grid, mma->args[axis], axis), 4);
        layout_extend(grid->arena, layout, OWNER_REGISTER, axis, run);
        layout_extend(grid->arena, layout, OWNER_LANE, axis, lanes[axis]);
    }
    for (int warps = grid_warps(grid), prime = 2; warps > 1; prime++)
        for (; warps % prime == 0; warps /= prime) {
            int64_t rows = shape[0] / (lanes[0] * layout_spread(layout, OWNER_WARP, 0));
            int64_t columns = shape[1] / (lanes[1] * layout_spread(layout, OWNER_WARP, 1));
            layout_extend(grid->arena, layout, OWNER_WARP, columns > rows, prime);
        }
    for (int axis = 1; axis >= 0; axis--)
        layout_extend(grid->arena, layout, OWNER_REGISTER, axis,
                      divide_up(shape[axis], layout_extent(layout, axis)));
    return layout_has_padding(layout, mma->result->type) ? NULL : layout;
}

const Layout *mma_result_layout(const Grid *grid, const Op *mma) {
    if (!mma_instruction(grid, mma))
        return square_parts(grid, mma);
    if (mma_instruction(grid, mma)->tensor_memory)
        return tensor_sums_layout(grid, mma);
    return repeat_fragment(grid, mma, &mma_instruction(grid, mma)->c, 0, 1, 0);
}

const Layout *mma_operand_layout(const Grid *grid, const Op *mma, int operand, int64_t depth) {
    const MatrixInstruction *instruction = mma_instruction(grid, mma);
    return operand == 0 ? repeat_fragment(grid, mma, &instruction->a, 0, COPIES, depth)
                        : repeat_fragment(grid, mma, &instruction->b, COPIES, 1, depth);
}

bool feeds_async_product(const Grid *grid, const Op *root) {
    OpList users = root_users(grid->arena, root);
    for (int i = 0; i < users.count; i++)
        if (users.items[i]->kind == OP_MMA && users.items[i]->attr.async)
            return true;
    return false;
}

// ---- Staging

Op *load_behind(Value *operand, bool *transposed) {
    *transposed = false;
    for (; defined_by(operand, OP_TRANSPOSE); operand = operand->op->args[0])
        *transposed = !*transposed;
    Op *load = defined_by(operand, OP_LOAD);
    return load && !load->attr.held && !involves_neighbours(load->args[0]) ? load : NULL;
}

static Value *stage_tensor(Grid *grid, Op *load) {
    Builder builder = builder_after(grid->kernel, load);
    Value *source = load->args[0];
    Value *tile = build_shared_tile(&builder, load->result->type, view_name(source));
    if (contiguous_axis(grid, source) == 0)
        orient_shared_tile(tile->op, 0);
    build_op(&builder, OP_COPY, VALUES(tile, source));
    return tile;
}

// The operand as a view of shared memory.
static Value *stage(Grid *grid, Op *product, Value *operand) {
    Builder builder = builder_before(grid->kernel, product);
    bool transposed = false;
    Op *load = load_behind(operand, &transposed);
    Value *view = load ? load->args[0] : NULL;
    if (view && view->type.space == SPACE_GLOBAL && load->arg_count == 1) {
        view = stage_tensor(grid, load);
    } else if (!view || view->type.space == SPACE_GLOBAL ||
               written_between(grid, view, load, product)) {
        while (defined_by(operand, OP_TRANSPOSE))
            operand = operand->op->args[0];
        // Stored as soon as it is made, it need not hold its registers, or wait for other products.
        Builder early = operand->op && operand->op->parent == product->parent
                            ? builder_after(grid->kernel, operand->op)
                            : builder;
        view = build_shared_tile(&early, operand->type, "a staged operand");
        build_store(&early, view, operand);
    }
    return transposed ? build_transpose(&builder, view) : view;
}

// ---- Choosing an instruction

// Whether a descriptor can address the operand, in pieces of `piece` along its axis that is not K.
const char *descriptor_obstacle(const Grid *grid, const MatrixInstruction *instruction,
                                const Value *view, int k_axis, int64_t piece) {
    const Op *root = view_root(view);
    int inner = contiguous_axis(grid, view);
    bool starts_inside = false;
    if (root->result->type.rank != 2 || inner == NO_AXIS || not_a_box(grid, view, &starts_inside))
        return "an operand is not a box of a two-axis tile";
    if (inner != k_axis && !instruction->any_major)
        return "an operand of this type must be contiguous along K";
    if (!root->attr.swizzle)
        return "an operand's rows are not a multiple of 32 bytes long, or of 8 in number";
    int64_t panel = shared_geometry(root).panel_elements;
    AxisTrace across = trace_axis(grid, view, 1 - inner);
    // Along K, a part of one panel is addressed as each instruction's share of a whole one is.
    int64_t span = inner == k_axis ? min_int(panel, view->type.shape[inner]) : panel;
    if (trace_axis(grid, view, inner).alignment < span || across.root_axis == NO_AXIS ||
        across.alignment < 8)
        return "an operand may start inside a swizzle pattern";
    if (inner != k_axis && piece % panel && piece != view->type.shape[inner])
        return "an operand's panels do not divide among the instructions";
    return NULL;
}

// Turning a tile slows the copy that fills it, but the product gains more.
static void turn_towards_k(const Grid *grid, const Value *view, int k_axis) {
    Op *root = view_root(view);
    int axis = view->type.kind == KIND_VIEW ? trace_axis(grid, view, k_axis).root_axis : NO_AXIS;
    if (axis != NO_AXIS && !feeds_async_product(grid, root))
        orient_shared_tile(root, axis);
}

// An instruction takes whole panels of an operand that is not contiguous along K. Narrower panels
// suit every earlier product of the tile too.
static void narrow_panels(const Grid *grid, const Value *b, int64_t piece) {
    Op *root = view_root(b);
    int64_t bytes = lowest_bit(piece * storage_bytes(b->type.element));
    if (contiguous_axis(grid, b) == 1 && piece != b->type.shape[1] && bytes >= NARROWEST_PANEL &&
        bytes < root->attr.swizzle)
        root->attr.swizzle = (int)bytes;
}

static const char *fit_groups(const Grid *grid, Choice *choice, const Value *a, const Value *b) {
    const MatrixInstruction *instruction = choice->instruction;
    int64_t rows = a->type.shape[0];
    int64_t columns = b->type.shape[1];
    int64_t height = (int64_t)instruction->m * instruction->warps;
    int64_t unit = (int64_t)instruction->n << instruction->even_columns;
    if (grid_warps(grid) % instruction->warps)
        return "the threads do not form whole groups of four warps";
    if (rows % height || columns % unit || b->type.shape[0] % instruction->k)
        return arena_format(grid->arena, "the product is not a multiple of %lldx%lldx%d",
                            (long long)height, (long long)unit, instruction->k);
    int64_t groups = grid_warps(grid) / instruction->warps;
    int64_t down = groups;
    while (groups % down || rows / height % down)
        down--;
    int64_t across = groups / down;
    while (groups / down % across || columns / unit % across)
        across--;
    // One instruction's accumulator must fit a thread's registers, even beside a producer's warps.
    int64_t budget = grid->target->registers / (grid->op->attr.threads + 128) - SPARE_REGISTERS;
    int64_t piece = min_int(instruction->widest, 2 * budget) / unit * unit;
    while (columns / across % piece)
        piece -= unit;
    *choice = (Choice){choice->index, instruction, down * instruction->warps, across, piece, 1};
    return NULL;
}

static const char *fit_async(const Grid *grid, Choice *choice, Value *a, const Value *b) {
    const MatrixInstruction *instruction = choice->instruction;
    int64_t shape[] = {a->type.shape[0], b->type.shape[1]};
    const char *obstacle = instruction->tensor_memory
                               ? fit_tensor_memory(grid, choice, shape, b->type.shape[0])
                               : fit_groups(grid, choice, a, b);
    if (obstacle)
        return obstacle;
    if (!instruction->any_major && a->type.kind == KIND_VIEW)
        turn_towards_k(grid, a, 1);
    if (!instruction->any_major && (a->type.kind != KIND_VIEW || view_root(a) != view_root(b)))
        turn_towards_k(grid, b, 0);
    if (instruction->any_major)
        narrow_panels(grid, b, choice->columns);
    obstacle = descriptor_obstacle(grid, instruction, b, 0, choice->columns);
    if (!obstacle && a->type.kind == KIND_VIEW)
        obstacle = descriptor_obstacle(grid, instruction, a, 1,
                                       (int64_t)instruction->m * instruction->warps);
    return obstacle;
}

// The least work for each warp, padding included; then the fewest operand loads, unless rows should
// stay within a warp.
void fit_warps(Choice *choice, const int64_t *shape, int64_t warps, bool whole_rows) {
    const MatrixInstruction *instruction = choice->instruction;
    int64_t least = INT64_MAX;
    for (int64_t down = warps; down >= 1; down--) {
        if (warps % down)
            continue;
        int64_t rows = divide_up(shape[0], instruction->m * down) * instruction->m;
        int64_t columns = divide_up(shape[1], instruction->n * (warps / down)) * instruction->n;
        int64_t cost = rows * columns * 4096 + (whole_rows ? 0 : rows + columns);
        if (cost < least) {
            least = cost;
            *choice = (Choice){choice->index, instruction, down, warps / down, instruction->n, 1};
        }
    }
}

static bool takes(const Grid *grid, const MatrixInstruction *instruction, const Value *a,
                  const Value *b) {
    return (instruction->elements >> a->type.element & 1) &&
           (instruction->elements >> b->type.element & 1) &&
           (!instruction->flushes || grid->kernel->fast_math);
}

static bool chains(const MatrixInstruction *instruction) {
    return instruction->a.registers[0].radix <= instruction->c.registers[0].radix;
}

// An entry gives way to a later one that pads K less, or that can take a left operand in the
// registers where an earlier product leaves it.
static bool gives_way(const Grid *grid, const MatrixInstruction *const *entry, const Value *a,
                      const Value *b) {
    const MatrixInstruction *own = *entry;
    int64_t depth = b->type.shape[0];
    bool held = a->type.kind == KIND_TILE;
    if (own->async || (held && depth % own->k))
        return !own->async;
    for (entry++; *entry; entry++) {
        const MatrixInstruction *other = *entry;
        if (!takes(grid, other, a, b) || other->widened != own->widened)
            continue;
        if (held ? depth % other->k == 0 && chains(other) && !chains(own)
                 : round_up(depth, other->k) < round_up(depth, own->k))
            return true;
    }
    return false;
}

static Choice choose(Grid *grid, const Op *product, Value *a, const Value *b, Needs needs) {
    const MatrixInstruction *const *table = grid->target->instructions;
    for (int index = 0; table[index]; index++) {
        Choice choice = {.index = index, .instruction = table[index]};
        if (!takes(grid, choice.instruction, a, b) || gives_way(grid, table + index, a, b))
            continue;
        const char *obstacle = NULL;
        if (choice.instruction->async)
            obstacle = needs.spare_bytes < 0 ? "the block's tiles do not all fit in shared memory"
                                             : fit_async(grid, &choice, a, b);
        else
            fit_warps(&choice, product->result->type.shape, grid_warps(grid), needs.whole_rows);
        if (!obstacle)
            return choice;
        REFUSED(grid, product, "no %s: %s", choice.instruction->name, obstacle);
    }
    REFUSED(grid, product, "no tensor cores: %s has no instruction for %s", grid->target->name,
            element_name(a->type.element));
    return (Choice){.index = -1};
}

static bool stays_in_registers(const Grid *grid, Value *a, const Value *b) {
    bool transposed = false;
    if (load_behind(a, &transposed) || (transposed && !is_decoded_along(grid, a, 1)))
        return false;
    for (const MatrixInstruction *const *entry = grid->target->instructions; *entry; entry++)
        if (takes(grid, *entry, a, b) && a->type.shape[1] % (*entry)->k == 0)
            return !(*entry)->tensor_memory;
    return false;
}

// ---- Rewriting

Value *build_mma(Builder *builder, Choice choice, Value *a, Value *b, Value *accumulator) {
    Value *result = build_value(builder, OP_MMA, accumulator->type, VALUES(a, b, accumulator));
    int64_t schedule[] = {choice.row_warps, choice.column_warps, choice.columns};
    result->op->attr.index = choice.index;
    result->op->attr.list = int_list(builder->kernel->arena, COUNT_OF(schedule), schedule);
    result->op->attr.async = choice.instruction && choice.instruction->async;
    return result;
}

static Value *build_promoted(Builder *builder, Choice choice, Value *a, Value *b, Type type) {
    int64_t depth = b->type.shape[0];
    Value *total = NULL;
    for (int64_t start = 0; start < depth; start += FP8_TERMS) {
        int64_t extent = min_int(FP8_TERMS, depth - start);
        Value *left = extent == depth ? a : build_range(builder, a, 1, start, extent);
        Value *right = extent == depth ? b : build_range(builder, b, 0, start, extent);
        Value *part = build_mma(builder, choice, left, right, build_splat(builder, type, 0));
        total = total ? build_binary(builder, ARITH_ADD, total, part) : part;
    }
    return total;
}

static void rewrite(Grid *grid, Op *product, Choice choice, Value *const *operands, int count,
                    bool promotes) {
    Op *sum = promotes || choice.depth_warps > 1 ? NULL
                                                 : join_sum(grid, product, choice, operands, count);
    Op *replaced = sum ? sum : product;
    Builder builder = builder_before(grid->kernel, replaced);
    builder.location = product->location;
    Type type = product->result->type;
    Value *result = NULL;
    if (promotes) {
        result = build_promoted(&builder, choice, operands[0], operands[1], type);
    } else if (choice.depth_warps > 1) {
        result = build_thin_product(&builder, choice, operands[0], operands[1], type);
    } else {
        Value *start =
            sum ? sum->args[sum->args[0] == product->result] : build_splat(&builder, type, 0);
        result = build_mma(&builder, choice, operands[0], operands[1], start);
        result->op->attr.subtracts = sum && sum->attr.arith == ARITH_SUB;
    }
    for (int i = 2; i < count; i++)
        op_add_arg(grid->kernel, result->op, operands[i]);
    result->name = replaced->result->name;
    replace_uses(replaced->result, result);
    if (sum)
        op_erase(sum);
    op_erase(product);
}

bool needs_promotion(const Grid *grid, const Op *product) {
    Element element = product->args[0]->type.element;
    return element_is_float(element) && element_bits(element) == 8 && !grid->kernel->fast_math;
}

static void stage_operands(Grid *grid, Op *product) {
    Value *a = product->args[0];
    op_set_arg(product, 1, stage(grid, product, product->args[1]));
    if (!stays_in_registers(grid, a, product->args[1]) ||
        (needs_promotion(grid, product) && a->type.shape[1] > FP8_TERMS))
        op_set_arg(product, 0, stage(grid, product, a));
}

static void tensorize_product(Grid *grid, Op *product, Needs needs) {
    Value *a = product->args[0];
    Value *b = product->args[1];
    Choice choice = choose(grid, product, a, b, needs);
    if (choice.instruction && !choice.instruction->async && !needs_promotion(grid, product))
        share_depth(grid, &choice, a, b, needs.spare_bytes);
    const MatrixInstruction *instruction = choice.instruction;
    if (instruction && instruction->b.registers[0].radix >= 4) {
        turn_for_plain_loads(grid, product, a, 1);
        turn_for_plain_loads(grid, product, b, 0);
    }
    if (instruction && instruction->widened && element_bits(a->type.element) > 8)
        REFUSED(grid, product, "%s is widened to %s: without fast_math, subnormals must count",
                element_name(a->type.element), element_name(instruction->widened));
    if (instruction)
        CHOSE(grid, product, "%s m%dn%lldk%d on %lldx%lld warps, left operand from %s",
              instruction->name, instruction->m * instruction->warps, (long long)choice.columns,
              instruction->k, (long long)choice.row_warps, (long long)choice.column_warps,
              a->type.kind == KIND_VIEW ? "shared memory" : "registers");
    if (choice.depth_warps > 1)
        CHOSE(grid, product, "the result is small, so %lld warps share out K",
              (long long)choice.depth_warps);
    rewrite(grid, product, choice, (Value *[]){a, b}, 2,
            instruction && needs_promotion(grid, product));
}

static void tensorize_scaled_product(Grid *grid, Op *product) {
    static const int order[] = {0, 2, 1, 3};
    Value *operands[4];
    for (int i = 0; i < 4; i++)
        operands[i] = stage(grid, product, product->args[order[i]]);
    rewrite(grid, product, (Choice){.index = -1}, operands, 4, false);
}

void tensorize(Grid *grid) {
    chain_sums(grid);
    OpList products = collect_ops(grid->arena, grid->body, OP_GEMM);
    bool whole_rows = collect_ops(grid->arena, grid->body, OP_REDUCE).count > 0;
    for (int i = 0; i < products.count; i++) {
        bool transposed = false;
        whole_rows |= !load_behind(products.items[i]->args[0], &transposed);
    }
    for (int i = 0; i < products.count; i++)
        stage_operands(grid, products.items[i]);
    int64_t room = grid->target->shared_bytes - (grid->target->tensor_columns ? CONTROL_BYTES : 0);
    Needs needs = {whole_rows, room - shared_bytes_needed(grid)};
    for (int i = 0; i < products.count; i++)
        tensorize_product(grid, products.items[i], needs);
    products = collect_ops(grid->arena, grid->body, OP_GEMM_SCALED);
    for (int i = 0; i < products.count; i++)
        tensorize_scaled_product(grid, products.items[i]);
}
