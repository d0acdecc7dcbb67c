// Runs rings with a producer warp. The producer's code is the slice of the block that the copies
// depend on, with each copy a TMA load or a gather; the consumers keep the rest, and wait for a
// tile before its first use and release it after its last. Both roles meet the rings in the
// program's own order, and a tile is released before its copy comes round again, so neither can
// wait for the other in a circle, whatever the loops and conditions.
#include "passes/pipeline.h"

enum { MOST_REGISTERS = 240, GATHERING_REGISTERS = 56, FEW_SUMS = 32, FEW_STAGES = 4 };

typedef struct {
    Grid *grid;
    const RingList *rings;
} Producer;

static void fill_ring(const Grid *grid, Builder *builder, const Ring *ring, ValueMap *map) {
    Value *slot =
        build_value(builder, OP_RING_RESERVE, scalar_type(ELEMENT_I64), VALUES(ring->signals));
    for (int i = 0; i < ring->copies.count; i++) {
        const Op *copy = ring->copies.items[i];
        Type type = copy->args[0]->type;
        slot->op->attr.shared_bytes += (int)(type_count(type) * storage_bytes(type.element));
        builder->location = copy->location;
        Value *buffer = build_destination(builder, copy, slot, map);
        Value *source = map_get(map, copy->args[1]);
        if (ring->gathers)
            build_op(builder, OP_COPY, VALUES(buffer, source))->attr.async = true;
        else
            build_op(builder, OP_BOX_LOAD, VALUES(buffer, source, ring->signals, slot))->attr.axis =
                sliding_axis(grid, copy->args[1]);
    }
    if (ring->gathers)
        build_op(builder, OP_RING_COMMIT, VALUES(ring->signals, slot));
}

static bool produce(void *context, Builder *builder, Op *op, ValueMap *map) {
    const Producer *producer = context;
    for (int i = 0; i < producer->rings->count; i++)
        if (op == last_copy(producer->rings->items[i]))
            fill_ring(producer->grid, builder, producer->rings->items[i], map);
    return op->kind == OP_COPY;
}

static bool read_by_products_alone(const Grid *grid, const Ring *ring) {
    for (int i = 0; i < ring->copies.count; i++) {
        OpList users = root_users(grid->arena, view_root(ring->copies.items[i]->args[0]));
        for (int u = 0; u < users.count; u++) {
            const Op *user = users.items[u];
            if (user->kind != OP_COPY && user->kind != OP_BOX_LOAD &&
                !(user->kind == OP_MMA && user->attr.async))
                return false;
        }
    }
    return true;
}

static void consume(Grid *grid, const Ring *ring) {
    Builder builder = builder_before(grid->kernel, ring->first_use);
    Value *slot =
        build_value(&builder, OP_RING_ACQUIRE, scalar_type(ELEMENT_I64), VALUES(ring->signals));
    // A release waits for the loads of its tile. With stages to spare, their work goes first.
    bool can_idle =
        ring->is_early && ring->stages > FEW_STAGES && !read_by_products_alone(grid, ring);
    builder = can_idle ? builder_before(grid->kernel, ring->last_use->parent->last)
                       : builder_after(grid->kernel, ring->last_use);
    build_op(&builder, OP_RING_RELEASE, VALUES(ring->signals, slot))->attr.async =
        read_by_products_alone(grid, ring);
    read_from_slot(grid, ring, slot);
    for (int i = 0; i < ring->copies.count; i++)
        op_erase(ring->copies.items[i]);
}

static bool has_large_sums(const Grid *grid, const Region *consumers) {
    OpList products = collect_ops(grid->arena, consumers, OP_MMA);
    int64_t registers = 0;
    for (int i = 0; i < products.count; i++)
        registers += layout_registers(products.items[i]->result->layout);
    return registers > FEW_SUMS;
}

// Several groups of consumers need more registers than an even share, so the producer becomes a
// whole group, which can give its own away. With few sums, a second block is worth more.
static void share_registers(const Grid *grid, Op *roles) {
    const Target *target = grid->target;
    int64_t consumers = grid->op->attr.threads;
    bool gathers = collect_ops(grid->arena, roles->regions[0], OP_RING_COMMIT).count > 0;
    roles->attr.threads = gathers ? GROUP_THREADS : target->lanes;
    if (!target->has_register_budgets || grid->kernel->engine || consumers % GROUP_THREADS ||
        consumers < 2L * GROUP_THREADS || consumers > 4L * GROUP_THREADS ||
        !has_large_sums(grid, roles->regions[1]))
        return;
    int64_t threads = consumers + GROUP_THREADS;
    int64_t pool = target->registers / threads / 8 * 8 * threads;
    int64_t producer = gathers ? GATHERING_REGISTERS : 56 - 8 * consumers / GROUP_THREADS;
    int64_t consumer = (pool - producer * GROUP_THREADS) / consumers / 8 * 8;
    roles->attr.threads = GROUP_THREADS;
    roles->attr.list =
        int_list(grid->arena, 2, (int64_t[]){producer, min_int(consumer, MOST_REGISTERS)});
}

static Op *split_roles(Grid *grid) {
    Builder builder = builder_before(grid->kernel, grid->body->last);
    builder.location = grid->op->location;
    Op *roles = build_op(&builder, OP_ROLES, 0, NULL);
    while (grid->body->first != roles)
        op_place(grid->body->first, roles->regions[1], NULL);
    for (int role = 0; role < 2; role++) {
        Builder inside = builder_inside(&builder, roles->regions[role]);
        build_op(&inside, OP_YIELD, 0, NULL);
    }
    return roles;
}

// Copies the slice that the early rings need, or that the others do.
static void build_producer(Grid *grid, const Op *roles, const RingList *rings, bool early) {
    RingList own = {0};
    Slice slice = slice_start(grid, roles->regions[1]);
    for (int i = 0; i < rings->count; i++) {
        Ring *ring = rings->items[i];
        if (ring->is_early != early)
            continue;
        PUSH(grid->arena, &own, ring);
        for (int c = 0; c < ring->copies.count; c++)
            slice_add_copy(&slice, ring->copies.items[c]);
    }
    Builder builder = builder_before(grid->kernel, roles->regions[0]->last);
    if (early && own.count > 0) {
        builder = builder_inside(&builder, build_op(&builder, OP_EARLY, 0, NULL)->regions[0]);
        builder.before = build_op(&builder, OP_YIELD, 0, NULL);
    }
    ValueMap map = {.arena = grid->arena};
    slice_clone(&slice, &builder, &map, produce, &(Producer){grid, &own});
}

void pipeline_with_producer(Grid *grid, const RingList *rings) {
    Op *roles = split_roles(grid);
    Builder builder = builder_before(grid->kernel, roles);
    for (int i = 0; i < rings->count; i++) {
        Ring *ring = rings->items[i];
        for (int c = 0; c < ring->copies.count; c++)
            op_place(view_root(ring->copies.items[c]->args[0]), grid->body, roles);
        ring->signals =
            build_alloc(&builder, SPACE_SHARED, ELEMENT_U64, 2, (int64_t[]){2, ring->stages});
        ring->signals->name = "a ring of signals";
        ring->signals->op->attr = (Attributes){
            .axis = 1, .threads = ring->gathers ? GROUP_THREADS : 0, .dedicated = true};
    }
    build_producer(grid, roles, rings, true);
    build_producer(grid, roles, rings, false);
    for (int i = 0; i < rings->count; i++)
        consume(grid, rings->items[i]);
    share_registers(grid, roles);
}
