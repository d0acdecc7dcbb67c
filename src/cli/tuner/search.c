// Keeps the compilers and the runner busy with the most promising candidates.
#include "cli/tuner/belief.h"
#include "cli/tuner/tuner.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

// In standard deviations. The search explores while it has time, and then refines. It ends early if
// no candidate could win even when it is boldest.
static const double MOST_BOLDNESS = 2.5, LEAST_BOLDNESS = 0.5;
static const double FAILURE_SLOWNESS = 3;
static const double PROGRAM_LIKENESS = 0.2, TUNE_LIKENESS = 0.55, SCHEDULE_LIKENESS = 0.9;

typedef struct {
    Tuner *tuner;
    Belief *belief; // NULL if every candidate is to be measured
    int *queue; // the candidates that are not yet finished, in the order in which they were chosen
    int queued;
    int next; // without a belief: the first that has not been chosen
    bool is_settled;
} Search;

double tuner_elapsed(const Tuner *tuner) {
    return clock_seconds() - tuner->start;
}

const Candidate *fastest(const Tuner *tuner) {
    const Candidate *best = NULL;
    for (int i = 0; i < tuner->candidates.count; i++) {
        const Candidate *candidate = tuner->candidates.items[i];
        if (candidate->stage == STAGE_MEASURED && (!best || candidate->seconds < best->seconds))
            best = candidate;
    }
    return best;
}

static bool is_required(const Candidate *candidate) {
    return candidate->is_untuned || candidate->is_earlier;
}

// The survey has judged the rest already, and may have kept some that do not fit for want of
// better.
static bool has_schedule(const Tuner *tuner, const Candidate *candidate) {
    for (int axis = tuner->tunables.count; axis < tuner->axes; axis++)
        if (candidate->place[axis] != 0)
            return true;
    return false;
}

static int likelier_first(const void *left, const void *right) {
    const Candidate *a = *(Candidate *const *)left;
    const Candidate *b = *(Candidate *const *)right;
    if (is_required(a) != is_required(b))
        return is_required(a) ? -1 : 1;
    if (a->cost.seconds != b->cost.seconds)
        return a->cost.seconds < b->cost.seconds ? -1 : 1;
    return a->number - b->number;
}

// ---- Choosing

// A choice that adds grids makes another program, of which this one's errors say little.
static double likeness_along(const Tuner *tuner, int axis) {
    if (axis < tuner->tunables.count)
        return TUNE_LIKENESS;
    return schedule_choice(axis - tuner->tunables.count)->adds_grids ? PROGRAM_LIKENESS
                                                                     : SCHEDULE_LIKENESS;
}

static Belief *new_belief(const Tuner *tuner) {
    Point *points = NEW_ARRAY(tuner->arena, Point, tuner->candidates.count);
    int *nowhere = NEW_ARRAY(tuner->arena, int, tuner->axes);
    double *likeness = NEW_ARRAY(tuner->arena, double, tuner->axes);
    for (int axis = 0; axis < tuner->axes; axis++) {
        nowhere[axis] = -1;
        likeness[axis] = likeness_along(tuner, axis);
    }
    // One from outside the survey has no estimate, and teaches nothing.
    for (int i = 0; i < tuner->candidates.count; i++) {
        const Candidate *candidate = tuner->candidates.items[i];
        points[i] = candidate->cost.seconds > 0 ? (Point){candidate->place, candidate->cost.seconds}
                                                : (Point){nowhere, NAN};
    }
    return belief_new(tuner->arena, points, tuner->candidates.count, likeness, tuner->axes);
}

static double search_seconds(const Tuner *tuner) {
    return tuner->budget - race_allowance(tuner);
}

// Returns -1 if none is worth measuring, as far as is known now.
static int choose(Search *search) {
    Tuner *tuner = search->tuner;
    if (search->next < tuner->candidates.count &&
        (!search->belief || is_required(tuner->candidates.items[search->next])))
        return search->next++;
    if (!search->belief)
        return -1;
    const Candidate *best = fastest(tuner);
    double to_beat = best ? best->seconds : INFINITY;
    double time_left = 1 - tuner_elapsed(tuner) / search_seconds(tuner);
    double seconds = 0;
    int chosen = belief_most_promising(search->belief,
                                       fmax(MOST_BOLDNESS * time_left, LEAST_BOLDNESS), &seconds);
    if (seconds > to_beat)
        chosen = belief_most_promising(search->belief, MOST_BOLDNESS, &seconds);
    return seconds > to_beat ? -1 : chosen;
}

static const Candidate *find_twin(const Tuner *tuner, const Candidate *candidate) {
    for (int i = 0;
         candidate->fingerprint && !is_required(candidate) && i < tuner->candidates.count; i++) {
        const Candidate *other = tuner->candidates.items[i];
        if (other->is_started && other->fingerprint == candidate->fingerprint)
            return other;
    }
    return NULL;
}

// The next one that a compiler can work on, or NULL.
static Candidate *next_to_compile(Search *search) {
    Tuner *tuner = search->tuner;
    for (int i = 0;; i++) {
        if (i == search->queued) {
            int chosen = choose(search);
            search->is_settled =
                chosen < 0 || (search->belief && !belief_choose(search->belief, chosen));
            if (search->is_settled)
                return NULL;
            search->queue[search->queued++] = chosen;
        }
        Candidate *candidate = tuner->candidates.items[search->queue[i]];
        if (candidate->is_busy || candidate->twin || candidate->stage > STAGE_SURVEYED)
            continue;
        if (candidate->stage == STAGE_NEW)
            return candidate;
        if (!candidate_fits(candidate) && has_schedule(tuner, candidate))
            candidate_prune(candidate);
        else if (!(candidate->twin = find_twin(tuner, candidate)))
            return candidate;
    }
}

// ---- Measuring

// A failure counts as slowness, since its neighbours may fail too, and a hang costs seconds.
static void learn(const Search *search, int point, const Candidate *candidate) {
    const Candidate *best = fastest(search->tuner);
    if (candidate->stage == STAGE_MEASURED)
        belief_observe(search->belief, point, candidate->seconds);
    else if (best && candidate->outcome >= OUTCOME_WRONG)
        belief_observe(search->belief, point, FAILURE_SLOWNESS * best->seconds);
}

static void retire_finished(Search *search) {
    int kept = 0;
    for (int i = 0; i < search->queued; i++) {
        const Candidate *candidate = search->tuner->candidates.items[search->queue[i]];
        const Candidate *measured = candidate->twin ? candidate->twin : candidate;
        if (measured->stage < STAGE_MEASURED)
            search->queue[kept++] = search->queue[i];
        else if (search->belief)
            learn(search, search->queue[i], measured);
    }
    search->queued = kept;
}

// Those that wait for the runner: the first, and how many.
static Candidate *find_waiting(const Search *search, int *count) {
    Candidate *first = NULL;
    *count = 0;
    for (int i = search->queued - 1; i >= 0; i--) {
        Candidate *candidate = search->tuner->candidates.items[search->queue[i]];
        if (candidate->stage == STAGE_COMPILED) {
            first = candidate;
            ++*count;
        }
    }
    return first;
}

static bool required_are_done(const Search *search) {
    for (int i = 0; i < search->queued; i++)
        if (is_required(search->tuner->candidates.items[search->queue[i]]))
            return false;
    return true;
}

// A device that computes on the host's cores must have them to itself while it is timed.
static bool keep_busy(Search *search) {
    Tuner *tuner = search->tuner;
    bool shares_cores = tuner->device.info.host_memory;
    bool is_compiling = crew_is_asked(tuner, ASK_COMPILE) || crew_is_asked(tuner, ASK_SURVEY);
    bool is_ready = false;
    int waiting = 0;
    Candidate *compiled = find_waiting(search, &waiting);
    if (!crew_ready_runner(tuner, &is_ready))
        return false;
    if (is_ready && compiled && !(shares_cores && is_compiling)) {
        const Candidate *best = fastest(tuner);
        crew_ask_runner(tuner, compiled, MOST_SAMPLES, best ? best->seconds : 0);
    }
    // Choosing far ahead of the measurements is choosing blind, but better than idling until the
    // reference, which is the slowest to compile, has run.
    int backlog = tuner->compiler_count * (tuner->has_reference ? 1 : 3);
    if (shares_cores ? waiting > 0 : search->belief && waiting > backlog)
        return true;
    Hand *compiler = NULL;
    Candidate *next = NULL;
    while ((compiler = crew_idle_compiler(tuner)) && (next = next_to_compile(search)))
        if (!crew_ask_compiler(tuner, compiler, next->stage == STAGE_NEW ? ASK_SURVEY : ASK_COMPILE,
                               next))
            return false;
    return true;
}

static bool is_any_left(const Tuner *tuner) {
    for (int i = 0; i < tuner->candidates.count; i++)
        if (tuner->candidates.items[i]->stage < STAGE_MEASURED && !tuner->candidates.items[i]->twin)
            return true;
    return false;
}

// However short the budget, it goes on until it has a result that is no worse than the last one.
bool search(Tuner *tuner) {
    int count = tuner->candidates.count;
    qsort(tuner->candidates.items, (size_t)count, sizeof(Candidate *), likelier_first);
    Search search = {tuner, tuner->exhaustive ? NULL : new_belief(tuner),
                     .queue = NEW_ARRAY(tuner->arena, int, count)};
    for (tuner->stop = STOP_INTERRUPTED; !is_interrupted();) {
        if (!keep_busy(&search))
            return false;
        retire_finished(&search);
        bool is_idle = search.queued == 0 && search.is_settled;
        bool is_late = tuner_elapsed(tuner) > search_seconds(tuner);
        if (is_idle || (is_late && fastest(tuner) && required_are_done(&search))) {
            bool is_complete = is_idle && !tuner->survey_was_cut;
            tuner->stop = !is_complete         ? STOP_BUDGET
                          : is_any_left(tuner) ? STOP_CONVERGED
                                               : STOP_EXHAUSTED;
            break;
        }
        if (!crew_wait(tuner))
            return false;
        retire_finished(&search);
        report_progress(tuner, "measuring");
    }
    return true;
}
