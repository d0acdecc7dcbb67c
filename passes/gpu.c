// The GPU pipeline: the passes in order.
#include "passes/gpu.h"

#include "ir/text_form.h"
#include "passes/engine/engine.h"

#include <string.h>

typedef struct {
    const char *name;
    void (*run)(Grid *grid);
    bool then_simplify;
    void (*run_in_engine)(Grid *grids, int count); // in place of `run`, on all at once
} Pass;

static const Pass passes[] = {
    {"promote", NULL, .then_simplify = true},
    {"expand", expand_for_gpu, .then_simplify = true},
    {"refuse", .run = refuse_unsupported},
    {"hoist", hoist_operands, .then_simplify = true},
    {"swap", swap_operands, .then_simplify = true},
    {"contract", contract_sums, .then_simplify = true},
    {"threads", .run = choose_threads},
    {"workers", .run_in_engine = form_workers},
    {"lift", lift_accesses, .then_simplify = true},
    {"masks", .run = skip_idle_masks},
    {"copies", .run = form_copies},
    {"fit", .run = fit_tiles},
    {"native", .run = select_native_products},
    {"scaled", select_scaled_products, .then_simplify = true},
    {"tensorize", tensorize, .then_simplify = true},
    {"route", .run = route_loads},
    {"widen", widen_copies, .then_simplify = true},
    {"nibbles", .run = pack_nibbles},
    {"stage", .run = split_staged_copies},
    {"prefetch", .run = prefetch_registers},
    {"sink", .run = sink_staged_loads},
    {"spread", .run = spread_over_cluster},
    {"layout", .run = assign_layouts},
    {"pressure", .run = measure_pressure},
    {"sums", .run = defer_sums},
    {"exchange", .run = exchange_through_shared},
    {"meetings", .run = add_meeting_signals},
    {"overflow", .run = move_overflow},
    {"box-stores", .run = plan_box_stores},
    {"row-adds", .run = plan_row_adds},
    {"pipeline", .run = pipeline_loads},
    {"schedule", .run = schedule_blocks},
    {"residents", .run = choose_residents},
    {"chain", .run = chain_grids},
    {"rotate", .run = rotate_loops},
    {"tensor-memory", .run = plan_tensor_memory},
    {"pack", .run = pack_shared},
    {"barriers", .run = insert_barriers},
    {"waits", .run = place_product_waits},
    {"turns", .run = take_turns},
    {"lower", lower_to_lanes, .run_in_engine = lower_engine},
    {"narrow", narrow_integers, .then_simplify = true},
};

static void note_written(Grid *grid, Op *root) {
    for (int i = 0; i < grid->written.count; i++)
        if (grid->written.items[i] == root)
            return;
    PUSH(grid->arena, &grid->written, root);
}

static bool orders_accesses(const Grid *grid) {
    WALK (op, grid->body) {
        if (op->kind == OP_ATOMIC && op->attr.order != ORDER_RELAXED)
            return true;
    }
    return false;
}

// A grid that signals or waits lets other ranks write its symmetric tensors while it runs.
static void find_written_tensors(Grid *grid) {
    bool meets_ranks = kernel_find_role(grid->kernel, ROLE_RANK) >= 0 && orders_accesses(grid);
    WALK (op, grid->body) {
        bool writes = op->kind == OP_STORE || op->kind == OP_ATOMIC || op->kind == OP_COPY;
        for (int i = 0; i < op->arg_count; i++) {
            const Value *view = op->args[i];
            if (view->type.kind == KIND_VIEW && view->type.space == SPACE_GLOBAL &&
                ((writes && i == 0) || (meets_ranks && view_is_symmetric(grid->kernel, view))))
                note_written(grid, view_root(view));
        }
    }
}

// Simplifying may remove a grid that does nothing, so they are found anew for each pass.
static void run_on_grids(const Pass *pass, Kernel *kernel, const GpuOptions *options,
                         Diagnostics *diagnostics) {
    OpList grids = collect_ops(kernel->arena, kernel->body, OP_GRID);
    if (grids.count == 0)
        grids = collect_ops(kernel->arena, kernel->body, OP_LAUNCH);
    bool is_joint = kernel->engine && pass->run_in_engine;
    Grid *all = NEW_ARRAY(kernel->arena, Grid, grids.count);
    for (int i = 0; i < grids.count; i++) {
        Op *op = grids.items[i];
        all[i] = (Grid){kernel, kernel->arena,  diagnostics, options, options->target,
                        op,     op->regions[0], i,           {0}};
        find_written_tensors(&all[i]);
        if (pass->run && !is_joint)
            pass->run(&all[i]);
    }
    if (is_joint && grids.count > 0)
        pass->run_in_engine(all, grids.count);
}

Grid copy_for_trial(const Grid *grid) {
    Grid trial = *grid;
    trial.kernel = kernel_clone(grid->arena, grid->kernel);
    trial.diagnostics = NEW(grid->arena, Diagnostics);
    trial.diagnostics->arena = grid->arena;
    assume_arguments(trial.kernel, grid->options->tensors);
    OpList grids = collect_ops(grid->arena, trial.kernel->body, OP_GRID);
    for (int i = 0; i < grids.count; i++)
        if (i != grid->number)
            op_erase(grids.items[i]);
    trial.op = grids.items[grid->number];
    trial.body = trial.op->regions[0];
    trial.written = (OpList){0};
    find_written_tensors(&trial);
    return trial;
}

int64_t excess_in_trial(const Grid *trial) {
    const Pass *pass = passes;
    while (pass->run != fit_tiles)
        pass++;
    while (pass->run != move_overflow && trial->diagnostics->error_count == 0) {
        run_on_grids(++pass, trial->kernel, trial->options, trial->diagnostics);
        if (pass->then_simplify)
            simplify(trial->kernel);
    }
    return trial->kernel->shared_excess;
}

static void dump_if_asked(const Pass *pass, const Kernel *kernel, const GpuOptions *options) {
    const char *wanted = options->dump_after;
    if (!wanted || (strcmp(wanted, "all") != 0 && strcmp(wanted, pass->name) != 0))
        return;
    text_format(options->dump, "// after %s\n", pass->name);
    ir_print(options->dump, &kernel, 1);
}

static bool run_passes(Kernel *kernel, const GpuOptions *options, Diagnostics *diagnostics) {
    int earlier_errors = diagnostics->error_count;
    bool was_engine = kernel->engine;
    promote_fragments(kernel, diagnostics);
    assume_arguments(kernel, options->tensors);
    for (const Pass *pass = passes; pass < passes + COUNT_OF(passes); pass++) {
        if (pass->run || pass->run_in_engine)
            run_on_grids(pass, kernel, options, diagnostics);
        if (diagnostics->error_count > earlier_errors || kernel->engine != was_engine)
            return false;
        if (pass->then_simplify)
            simplify(kernel);
        dump_if_asked(pass, kernel, options);
        if (options->verify && !ir_verify(kernel, diagnostics, SEVERITY_BUG)) {
            report(diagnostics, SEVERITY_NOTE, (Location){0}, "after the pass '%s'", pass->name);
            return false;
        }
    }
    return true;
}

// Some obstacles show only once the grids have been shaped for an engine. Then all starts again.
static bool compile_engine(Kernel *kernel, const GpuOptions *options, Diagnostics *diagnostics) {
    Kernel *plain = kernel_clone(kernel->arena, kernel);
    int earlier_messages = diagnostics->list.count;
    bool compiled = run_passes(kernel, options, diagnostics);
    if (kernel->engine)
        return compiled;
    Diagnostic reason = diagnostics->list.items[diagnostics->list.count - 1];
    diagnostics->list.count = earlier_messages;
    PUSH(diagnostics->arena, &diagnostics->list, reason);
    plain->engine = false;
    plain->marks = kernel->marks;
    *kernel = *plain;
    return run_passes(kernel, options, diagnostics);
}

bool gpu_compile(Kernel *kernel, const GpuOptions *options, Diagnostics *diagnostics) {
    place_peers(kernel);
    if (kernel->engine && options->target->lacks_residency) {
        report(diagnostics, SEVERITY_REFUSAL, kernel->location,
               "no engine: %s cannot promise that blocks run at once, so each grid is launched by "
               "itself",
               options->target->name);
        kernel->engine = false;
    }
    run_on_grids(&(Pass){.run = admit_cluster}, kernel, options, diagnostics);
    promote_scalars(kernel);
    if (kernel->engine)
        admit_engine(kernel, diagnostics);
    return (kernel->engine ? compile_engine : run_passes)(kernel, options, diagnostics);
}
