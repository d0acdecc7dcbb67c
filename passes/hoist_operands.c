// Moves the decoding of a product's operands out of the grid, under the setting `hoisted`.
//
// An operand that ignores one of the block's indices is decoded again by every block along that
// axis. Instead, an earlier grid decodes each of its tiles once, into a workspace, and the loop
// copies them from there. That grid runs the same operations, so the values are the same.
#include "passes/gpu.h"

enum { MOST_AXES = 2 }; // of the workspace, beside the step's and the tile's two: TMA takes five

// The operations of a grid that give some values in one step of a loop.
typedef struct {
    Grid *grid;
    const Op *loop;
    bool *ops;           // by id
    bool axes[MAX_RANK]; // the block's indices that they use
    bool counts;         // they use the loop's counter
    bool reads;
    const char *obstacle; // why they cannot run before the grid, or NULL
} Recipe;

static Recipe start_recipe(Grid *grid, const Op *loop) {
    return (Recipe){grid, loop, .ops = NEW_ARRAY(grid->arena, bool, grid->kernel->op_count)};
}

static void add_value(Recipe *recipe, const Value *value);

static void add_op(Recipe *recipe, const Op *op) {
    recipe->ops[op->id] = true;
    for (int i = 0; i < op->arg_count; i++)
        add_value(recipe, op->args[i]);
}

// The one store to a shared tile, if that fills all of it, earlier in the same step as the load.
static const Op *filling_store(const Recipe *recipe, const Op *load) {
    const Op *tile = view_root(load->args[0]);
    const Op *store = NULL;
    OpList users = root_users(recipe->grid->arena, tile);
    for (int i = 0; i < users.count; i++) {
        const Op *user = users.items[i];
        if (user->kind == OP_LOAD)
            continue;
        if (store || user->kind != OP_STORE || user->args[0] != tile->result)
            return NULL;
        store = user;
    }
    for (const Op *op = load; op; op = op->previous)
        if (op == store)
            return store;
    return NULL;
}

static const char *add_source(Recipe *recipe, const Op *load) {
    recipe->reads = true;
    if (load->args[0]->type.space == SPACE_GLOBAL)
        return is_read_only(recipe->grid, load->args[0]) ? NULL : "it reads what the grid writes";
    const Op *store = filling_store(recipe, load);
    if (!store)
        return "it reads a shared tile that no one statement fills just before";
    add_op(recipe, store);
    return NULL;
}

static void add_value(Recipe *recipe, const Value *value) {
    const Grid *grid = recipe->grid;
    const Op *op = value->op;
    const char *obstacle = NULL;
    if (!value_defined_in(value, grid->op) || (op && recipe->ops[op->id]))
        return;
    if (value == recipe->loop->regions[0]->args[0]) {
        recipe->counts = true;
    } else if (value->region == grid->body) {
        recipe->axes[value->index] = !value_is(grid->op->args[value->index], 1);
    } else if (!op || op->region_count > 0) {
        obstacle = "it depends on a loop or a branch";
    } else if (gathers_through_memory(op)) {
        obstacle = "it gathers at positions that the block computes";
    } else if (op->kind == OP_LOAD || op->kind == OP_ALLOC || op_own_effects(op) == PURE) {
        add_op(recipe, op);
        obstacle = op->kind == OP_LOAD ? add_source(recipe, op) : NULL;
    } else {
        obstacle = "it depends on an atomic";
    }
    recipe->obstacle = recipe->obstacle ? recipe->obstacle : obstacle;
}

static int count_axes(const Recipe *recipe) {
    int count = 0;
    for (int axis = 0; axis < recipe->grid->op->arg_count; axis++)
        count += recipe->axes[axis];
    return count;
}

// ---- Choosing

// In one step of every product, once its operands are decoded.
static int64_t operand_bytes(const Grid *grid) {
    int64_t bytes = 0;
    WALK (op, grid->body) {
        for (int i = 0; (op->kind == OP_GEMM || op->kind == OP_GEMM_SCALED) && i < 2; i++) {
            Type type = op->args[i ? op->arg_count / 2 : 0]->type;
            bytes += type_count(type) * (op->kind == OP_GEMM ? storage_bytes(type.element) : 2);
        }
    }
    return bytes;
}

static const char *loop_obstacle(Grid *grid, const Op *loop) {
    if (grid->kernel->engine || grid->op->attr.members)
        return "its grid is in an engine, or declares a cluster";
    if (2 * operand_bytes(grid) > grid->target->shared_bytes)
        return "shared memory has no room for two steps' operands";
    if (loop->kind != OP_FOR || loop->parent != grid->body)
        return "its product is not directly in one of the grid's outermost loops";
    Recipe bounds = start_recipe(grid, loop);
    add_value(&bounds, loop->args[0]);
    add_value(&bounds, loop->args[1]);
    bool is_known = !bounds.obstacle && !bounds.reads && count_axes(&bounds) == 0;
    WALK (op, grid->body)
        is_known = is_known && (!bounds.ops[op->id] || op->result->type.kind == KIND_SCALAR);
    return is_known ? NULL : "the host cannot tell its loop's bounds";
}

// The tiles are an operand, and its scales if it has any.
static const char *obstacle_of(Grid *grid, const Op *product, int count, Value *const *tiles) {
    const Op *loop = op_owner(product);
    const char *obstacle = loop_obstacle(grid, loop);
    if (obstacle)
        return obstacle;
    Recipe recipe = start_recipe(grid, loop);
    for (int i = 0; i < count; i++)
        add_value(&recipe, tiles[i]);
    if (recipe.obstacle)
        return recipe.obstacle;
    bool is_repeated = false;
    for (int axis = 0; axis < grid->op->arg_count; axis++)
        is_repeated |= !recipe.axes[axis] && !value_is(grid->op->args[axis], 1);
    if (!is_repeated)
        return "no two blocks share it";
    return count_axes(&recipe) > MOST_AXES ? "it depends on over two of the block's indices" : NULL;
}

static bool can_hoist(Grid *grid, const Op *product, int side) {
    int count = product->arg_count / 2;
    const char *obstacle = obstacle_of(grid, product, count, &product->args[side ? count : 0]);
    if (obstacle)
        REFUSED(grid, product, "the %s operand is not hoisted: %s", side ? "right" : "left",
                obstacle);
    return !obstacle;
}

static bool is_computed(const Value *tile) {
    while (defined_by(tile, OP_TRANSPOSE))
        tile = tile->op->args[0];
    return !defined_by(tile, OP_LOAD) && element_bits(tile->type.element) >= 8;
}

// ---- Rewriting

// `map` has the indices that the recipe uses.
static void follow_recipe(const Recipe *recipe, Builder *builder, ValueMap *map) {
    const Region *body = recipe->grid->body;
    for (int axis = 0; axis < body->arg_count; axis++)
        if (!recipe->axes[axis])
            map_set(map, body->args[axis], build_int(builder, 0));
    WALK (op, body) {
        if (!recipe->ops[op->id])
            continue;
        builder->location = op->location;
        build_shell(builder, op, map);
    }
}

static Value *build_on_host(Grid *grid, Builder *host, const Op *loop, Value *scalar) {
    Recipe recipe = start_recipe(grid, loop);
    ValueMap map = {.arena = grid->arena};
    add_value(&recipe, scalar);
    follow_recipe(&recipe, host, &map);
    return map_get(&map, scalar);
}

// None if the grid has no blocks, and at most one if all have the same operand.
static Value *build_steps(Builder *host, const Recipe *recipe, Value *begin, Value *end) {
    const Op *grid = recipe->grid->op;
    Value *steps = build_binary(host, ARITH_SUB, build_binary(host, ARITH_MAX, end, begin), begin);
    for (int axis = 0; axis < grid->arg_count; axis++)
        steps = build_select(host, build_by(host, ARITH_LE, grid->args[axis], 0),
                             build_int(host, 0), steps);
    return recipe->counts ? steps : build_by(host, ARITH_MIN, steps, 1);
}

// It has a tile for each block of `early`, whose rows run along K.
static Value *build_workspace(Builder *host, const Op *early, Type operand, int side) {
    int rank = early->arg_count + 2;
    Value *extents[MOST_AXES + 3];
    int64_t shape[MOST_AXES + 3];
    for (int axis = 0; axis < rank; axis++) {
        int inner = axis - early->arg_count;
        extents[axis] = inner < 0 ? build_by(host, ARITH_MAX, early->args[axis], 0)
                                  : build_int(host, operand.shape[inner ^ side]);
        if (!value_constant(extents[axis], &shape[axis]))
            shape[axis] = DYNAMIC;
    }
    Type type = view_type(host->kernel->arena, SPACE_GLOBAL, operand.element, rank, shape);
    Value *workspace = build_value(host, OP_ALLOC, type, rank, extents);
    workspace->name = side ? "right_operands" : "left_operands";
    return workspace;
}

static Value *build_tile_of(Builder *builder, Value *workspace, Value *const *position) {
    int rank = workspace->type.rank;
    Subscript subscripts[MOST_AXES + 3];
    for (int axis = 0; axis < rank; axis++)
        subscripts[axis] = axis < rank - 2 ? SUBSCRIPT_POINT : SUBSCRIPT_ALL;
    return build_index(builder, workspace, rank, subscripts, position);
}

static Value *turned_if(Builder *builder, bool turns, Value *view) {
    return turns ? build_transpose(builder, view) : view;
}

static void hoist(Grid *grid, Op *product, int side) {
    Kernel *kernel = grid->kernel;
    const Op *loop = op_owner(product);
    Value *operand = product->args[side];
    Value *counter = loop->regions[0]->args[0];
    Builder host = builder_before(kernel, grid->op);
    Value *begin = build_on_host(grid, &host, loop, loop->args[0]);
    Value *end = build_on_host(grid, &host, loop, loop->args[1]);
    Builder here = builder_before(kernel, product);
    Recipe recipe = start_recipe(grid, loop);
    add_value(&recipe, operand);

    // The early grid's axes are those that the recipe uses, and then the loop's.
    Value *extents[MOST_AXES + 1];
    Value *position[MOST_AXES + 1];
    int last = 0;
    for (int axis = 0; axis < grid->op->arg_count; axis++)
        if (recipe.axes[axis]) {
            extents[last] = grid->op->args[axis];
            position[last++] = grid->body->args[axis];
        }
    host.location = product->location;
    extents[last] = build_steps(&host, &recipe, begin, end);
    Op *early = build_op(&host, OP_GRID, last + 1, extents);
    host = builder_before(kernel, early);
    Value *workspace = build_workspace(&host, early, operand->type, side);

    Builder there = builder_inside(&host, early->regions[0]);
    ValueMap map = {.arena = grid->arena};
    for (int axis = 0; axis <= last; axis++) {
        Value *index = region_add_arg(kernel, there.region, scalar_type(ELEMENT_I64));
        facts_assume_range(kernel, index, 0, INT32_MAX);
        if (axis < last)
            map_set(&map, position[axis], index);
        else
            map_set(&map, counter, build_binary(&there, ARITH_ADD, index, begin));
    }
    follow_recipe(&recipe, &there, &map);
    Value *place = build_tile_of(&there, workspace, there.region->args);
    build_store(&there, turned_if(&there, side, place), map_get(&map, operand));
    build_op(&there, OP_YIELD, 0, NULL);

    position[last] =
        recipe.counts ? build_binary(&here, ARITH_SUB, counter, begin) : build_int(&here, 0);
    Value *copy = build_load(&here, build_tile_of(&here, workspace, position));
    Value *tile = build_alloc(&here, SPACE_SHARED, copy->type.element, 2, copy->type.shape);
    tile->name = side ? "right_operand" : "left_operand";
    op_place(tile->op, grid->body, grid->body->first);
    build_store(&here, tile, copy);
    op_set_arg(product, side, build_load(&here, turned_if(&here, side, tile)));
    CHOSE(grid, product, "the %s operand is hoisted: an earlier grid puts it in a workspace",
          side ? "right" : "left");
}

void hoist_operands(Grid *grid) {
    if (!grid->op->attr.hoisted)
        return;
    OpList products = collect_ops(grid->arena, grid->body, OP_GEMM_SCALED);
    for (int i = 0; i < products.count; i++)
        if (can_hoist(grid, products.items[i], 0) && can_hoist(grid, products.items[i], 1))
            decode_whole(grid, products.items[i]);
    products = collect_ops(grid->arena, grid->body, OP_GEMM);
    for (int i = 0; i < products.count; i++)
        for (int side = 0; side < 2; side++)
            if (is_computed(products.items[i]->args[side]) &&
                can_hoist(grid, products.items[i], side))
                hoist(grid, products.items[i], side);
}
