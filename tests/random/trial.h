// One case, run by the interpreter and by a target, in a process that may crash or hang.
#ifndef TILEC_TESTS_RANDOM_TRIAL_H
#define TILEC_TESTS_RANDOM_TRIAL_H

#include "ir/ir.h"

typedef enum {
    VERDICT_AGREES,
    VERDICT_TOO_LARGE,   // the target refused it for want of shared memory, as it may
    VERDICT_LACKING,     // the same, for want of f64 or 64-bit atomics
    VERDICT_UNAVAILABLE, // the target cannot run here
    VERDICT_INVALID,     // the front end or the interpreter rejected it
    VERDICT_ERROR,       // the target reported one
    VERDICT_DIFFERS,
    VERDICT_CRASH,
    VERDICT_HANG,
    VERDICT_COUNT
} Verdict;

typedef struct {
    Verdict verdict;
    bool reached[INTRINSIC_COUNT]; // by the target's code
    char message[2048];
} Outcome;

typedef struct {
    const char *target;
    int jobs;
    unsigned seconds;    // for each case
    const char *setting; // or NULL
} PoolOptions;

// ---- trial.c

// Serves the cases that arrive on `input`, until that is closed or the device is in doubt. For
// each it writes one byte once the interpreter has accepted it, and then an Outcome.
void serve_trials(const PoolOptions *options, int input, int output);
bool write_all(int file, const void *data, size_t bytes);
bool read_all(int file, void *data, size_t bytes);

// ---- pool.c

typedef struct Pool Pool;

Pool *pool_open(Arena *arena, PoolOptions options);
void pool_close(Pool *pool);
int pool_idle_count(const Pool *pool);
int pool_busy_count(const Pool *pool);
void pool_start(Pool *pool, const char *text, uint64_t ticket); // needs an idle worker
uint64_t pool_finish(Pool *pool, Outcome *outcome);             // waits for any busy one

// ---- shrink.c

// What is left of a message without its numbers and places. Equal ones suggest one cause.
const char *outcome_signature(Arena *arena, const Outcome *outcome);
// The smallest case found in `seconds` that fails as `text` does. It updates `outcome`.
const char *shrink_case(Arena *arena, Pool *pool, const char *text, Outcome *outcome, int seconds);

#endif
