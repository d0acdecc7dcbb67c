// What lowering knows of an engine. `passes/engine/engine.h` has the plan that it follows.
#ifndef TILEC_PASSES_LOWER_TASKS_H
#define TILEC_PASSES_LOWER_TASKS_H

#include "passes/engine/engine.h"
#include "passes/lower/lower.h"

typedef struct Engine Engine;

// One grid of the engine. Its registers, like the engine's, hold one scalar in each thread.
struct Share {
    Engine *engine;
    const Task *task;
    Grid *grid;
    Value *blocks;          // on the host
    Registers first_worker; // that of its block 0, in its latest step
    Registers has_waited;   // for the whole steps that it needs, in this step
    int site;               // of its waits, or 0 until it has one
    const Region *scouted;  // the code of the producer that the scout runs ahead of, if any
};

struct Engine {
    EnginePlan plan;
    Share *shares; // as many as the plan has tasks
    int consumers; // the threads that compute
    int crew;      // with the producers
    int threads;   // with the aides
    int shared_bytes;
    Value *counters;     // their address
    Value *fault_cell;   // its address
    Value *workers;      // u32
    Registers step;      // i64
    Registers settled;   // i64: in thread 0, a step that is known to be over
    Registers next_turn; // u32: the worker that gets the next block

    int mark;                // the offset of a count of the scouted bytes that have been asked for
    int lead;                // in bytes, of the scout over that count; 0 if there are no aides
    int pace;                // the scout's bytes in a clock cycle
    int flight;              // the most bytes that a scouted producer has on their way
    Registers scouted_bytes; // u32: the scout's own count

    Value *trace; // its address, if the engine is traced
    Registers record, next_record;
};

static inline Value *recall(Lowering *self, Registers variable) {
    return read_slot(self, variable, lane_int(self, 0));
}

static inline void remember(Lowering *self, Registers variable, Value *value) {
    write_slot(self, variable, lane_int(self, 0), value);
}

static inline Registers new_variable(Lowering *self, Element element, const char *name) {
    Registers variable = new_unpacked(self, element, 1, name);
    remember(self, variable, build_constant(&self->builder, element, 0));
    return variable;
}

// ---- aides.c

static inline bool has_aides(const Engine *engine) {
    return engine->lead > 0;
}

static inline bool runs_in_bands(const Grid *grid) {
    return grid->op->attr.list.count > 0;
}

void plan_aides(Engine *engine, const Grid *grids); // once `threads` holds the crew's
void start_aides(Lowering *self, Engine *engine);   // before a barrier of the whole worker
void run_aides(Lowering *self);                     // for one step

// ---- counters.c

Value *build_counters(Builder *host, Value *most_workers); // a workspace; gives its address
void call_roll(Lowering *self, Engine *engine);
void end_block(Lowering *self, Value *block);
void end_previous_step(Lowering *self);  // after a barrier of the whole worker
void meet_courier(Lowering *self);       // the crew, once it has finished its step
void carry_word_of_step(Lowering *self); // the courier

// ---- tracing.c. Each does nothing unless the engine is traced.

void start_tracing(Lowering *self, Engine *engine);
void trace_time(Lowering *self, TraceField field);
void trace_block(Lowering *self, Value *block); // at its end

#endif
