// Finds the candidates, by lowering alone, which is a hundred times quicker than compiling.
//
// Each combination of `tune` values is a root, unless it is refused or does not fit. Then every
// value of every schedule choice is tried on each root, and kept only if it gives code that no
// other value gave and costs no fast path. So nothing here knows what a choice means or which
// targets have it. The candidates are the combinations of what is kept.
#include "cli/tuner/tuner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROOTS = 2048, MOST_CANDIDATES = 20000 };

static const double SURVEY_SHARE = 0.3;    // of the budget
static const double FULL_REGISTERS = 0.95; // a thread needs the rest for addresses
// The compiler's own schedule is more often right than any other.
static const double DEPARTURE_PENALTY = 1.05;

typedef struct {
    Candidate *candidate;
    CandidateList probes; // each differs from it in one choice
} Root;

typedef VECTOR(Root) RootList;

static Candidate *new_candidate(Tuner *tuner, const char *setting, const int *place) {
    Candidate *candidate = NEW(tuner->arena, Candidate);
    *candidate =
        (Candidate){++tuner->made, setting, .place = NEW_ARRAY(tuner->arena, int, tuner->axes)};
    if (place)
        memcpy(candidate->place, place, (size_t)tuner->axes * sizeof *place);
    return candidate;
}

static Candidate *vary(Tuner *tuner, const Candidate *base, int choice_index, int value_index) {
    const ScheduleChoice *choice = schedule_choice(choice_index);
    const char *setting =
        arena_format(tuner->arena, "%s%s%s=%d", base->setting, *base->setting ? " " : "",
                     choice->name, choice->values[value_index]);
    Candidate *candidate = new_candidate(tuner, setting, base->place);
    candidate->place[tuner->tunables.count + choice_index] = value_index + 1;
    return candidate;
}

// ---- Roots

static tilec_status check_picks(const Tuner *tuner, PickList picks, Trial *trial, char **message) {
    const Call *call = tuner->brief.call;
    TrialRequest request = {call->kernel, call->arguments, call->count, TRIAL_CHECK,
                            .picks = picks};
    return trial_make(&request, trial, message);
}

bool space_check_source(Tuner *tuner, Tolerance *tolerance) {
    Session *session = tuner->session;
    Trial trial;
    tilec_status status = check_picks(tuner, (PickList){0}, &trial, &session->message);
    if (trial.ir) { // a `require` that fails at launch may hold with other values
        tilec_free(session->message);
        session->message = NULL;
        status = TILEC_OK;
        *tolerance = tolerance_for(trial.ir);
    }
    for (int i = 0; i < trial.tunables.count; i++) {
        Tunable tunable = {.name = trial.tunables.items[i].name};
        for (int v = 0; v < trial.tunables.items[i].values.count; v++)
            PUSH(tuner->arena, &tunable.values,
                 arena_format(tuner->arena, "%s", trial.tunables.items[i].values.items[v]));
        PUSH(tuner->arena, &tuner->tunables, tunable);
    }
    arena_free(&trial.arena);
    tuner->axes = tuner->tunables.count;
    for (int i = 0; schedule_choice(i); i++)
        tuner->axes++;
    return session_accept(session, status);
}

// A list may depend on an earlier name, so the front end is asked what the values come to.
static Candidate *new_root(Tuner *tuner, const int *place) {
    TunableList first = tuner->tunables;
    TunableList asked = {
        arena_copy(tuner->arena, first.items, (size_t)first.count, sizeof(Tunable)), first.count,
        first.count};
    PickList picks = {0};
    for (int i = 0; i < first.count; i++) {
        asked.items[i].chosen = place[i];
        PUSH(tuner->arena, &picks, ((Pick){first.items[i].name, NULL, place[i]}));
    }
    Trial trial;
    check_picks(tuner, picks, &trial, NULL);
    Candidate *root =
        new_candidate(tuner, tunables_text(tuner->arena, trial.ir ? trial.tunables : asked), place);
    arena_free(&trial.arena);
    return root;
}

// Of more than it can take it draws a sample, by a step that has no factor in common with any
// count.
static CandidateList enumerate_roots(Tuner *tuner) {
    static const uint64_t STEP = 2654435761;
    double combinations = 1;
    for (int i = 0; i < tuner->tunables.count; i++)
        combinations *= tuner->tunables.items[i].values.count;
    bool samples = combinations > MOST_ROOTS && !tuner->exhaustive;
    CandidateList roots = {0};
    int *place = NEW_ARRAY(tuner->arena, int, tuner->axes);
    for (uint64_t number = 0;
         (double)number < (samples ? MOST_ROOTS : combinations) && !is_interrupted(); number++) {
        uint64_t rest = samples ? number * STEP : number;
        for (int i = tuner->tunables.count - 1; i >= 0; i--) {
            uint64_t count = (uint64_t)tuner->tunables.items[i].values.count;
            place[i] = (int)(rest % count);
            rest /= count;
        }
        Candidate *root = new_root(tuner, place);
        PUSH(tuner->arena, &roots, root);
    }
    return roots;
}

// Those that there is no time for stay new; the first `needed` are never among them.
static bool survey_all(Tuner *tuner, CandidateList list, int needed) {
    for (int next = 0; !is_interrupted();) {
        bool has_more = next < list.count &&
                        (next < needed || tuner_elapsed(tuner) < SURVEY_SHARE * tuner->budget);
        Hand *compiler = has_more ? crew_idle_compiler(tuner) : NULL;
        if (!has_more && !crew_is_asked(tuner, ASK_SURVEY)) {
            tuner->survey_was_cut |= next < list.count;
            break;
        }
        if (compiler ? !crew_ask_compiler(tuner, compiler, ASK_SURVEY, list.items[next++])
                     : !crew_wait(tuner))
            return false;
        report_progress(tuner, "surveying");
    }
    return true;
}

bool candidate_fits(const Candidate *candidate) {
    return candidate->stage == STAGE_SURVEYED && candidate->outcome == OUTCOME_FINE &&
           candidate->register_pressure < FULL_REGISTERS;
}

void candidate_prune(Candidate *candidate) {
    if (candidate->stage == STAGE_SURVEYED)
        candidate->outcome = OUTCOME_TOO_LARGE;
    candidate->stage = STAGE_OUT;
}

static int cheaper_first(const void *left, const void *right) {
    const Candidate *a = ((const Root *)left)->candidate;
    const Candidate *b = ((const Root *)right)->candidate;
    if (a->cost.seconds != b->cost.seconds)
        return a->cost.seconds < b->cost.seconds ? -1 : 1;
    return a->number - b->number;
}

// If none fits, all that can be lowered are measured, since one of them is still the best.
static RootList prune_roots(Tuner *tuner, CandidateList all) {
    bool any_fits = false;
    for (int i = 0; i < all.count; i++)
        any_fits |= candidate_fits(all.items[i]);
    RootList roots = {0};
    for (int i = 0; i < all.count; i++) {
        Candidate *root = all.items[i];
        if (any_fits ? candidate_fits(root) : root->stage == STAGE_SURVEYED) {
            PUSH(tuner->arena, &roots, ((Root){.candidate = root}));
        } else if (root->stage != STAGE_NEW) {
            candidate_prune(root);
            PUSH(tuner->arena, &tuner->pruned, root);
        }
    }
    if (roots.count > 0)
        qsort(roots.items, (size_t)roots.count, sizeof(Root), cheaper_first);
    return roots;
}

// If the first values do not fit, an untuned launch takes others, and so does the empty setting.
static void mark_untuned(Tuner *tuner, Candidate *first) {
    first->is_untuned = first->stage != STAGE_OUT;
    if (first->is_untuned || first->outcome != OUTCOME_TOO_LARGE)
        return;
    Candidate *fitted = new_candidate(tuner, "", NULL);
    fitted->is_untuned = true;
    fitted->stage = STAGE_SURVEYED;
    PUSH(tuner->arena, &tuner->candidates, fitted);
}

// ---- Schedules

static bool is_searched(const Tuner *tuner, const Candidate *root, const ScheduleChoice *choice) {
    return (!choice->orders_blocks || root->cost.order_matters) &&
           !program_declares_tune(trial_program(tuner->session->module), choice->name);
}

static void add_probes(Tuner *tuner, Root *root, CandidateList *all) {
    for (int c = 0; schedule_choice(c); c++)
        for (int v = 0; is_searched(tuner, root->candidate, schedule_choice(c)) &&
                        v < schedule_choice(c)->value_count;
             v++) {
            Candidate *probe = vary(tuner, root->candidate, c, v);
            PUSH(tuner->arena, &root->probes, probe);
            PUSH(tuner->arena, all, probe);
        }
}

static bool is_distinct(const Root *root, int index) {
    uint64_t fingerprint = root->probes.items[index]->fingerprint;
    for (int i = 0; i < index; i++)
        if (root->probes.items[i]->fingerprint == fingerprint)
            return false;
    return fingerprint != root->candidate->fingerprint;
}

static int varied_axis(const Tuner *tuner, const Candidate *probe) {
    int axis = tuner->tunables.count;
    while (probe->place[axis] == 0)
        axis++;
    return axis;
}

// The compiler's own value is the one that gave the root's code.
static bool is_near_own_value(const Tuner *tuner, const Root *root, const Candidate *probe) {
    int axis = varied_axis(tuner, probe);
    for (int i = 0; i < root->probes.count; i++) {
        const Candidate *own = root->probes.items[i];
        if (own->place[axis] != 0 && own->fingerprint == root->candidate->fingerprint)
            return abs(own->place[axis] - probe->place[axis]) <= 1;
    }
    return true;
}

static bool is_worth_trying(const Tuner *tuner, const Root *root, int index) {
    const Candidate *probe = root->probes.items[index];
    const ScheduleChoice *choice =
        schedule_choice(varied_axis(tuner, probe) - tuner->tunables.count);
    return is_distinct(root, index) &&
           (choice->adds_grids || probe->refusals <= root->candidate->refusals) &&
           (!choice->stays_near || is_near_own_value(tuner, root, probe));
}

// Losses compound. Two gains mostly lift the same limit, so only the greater counts.
static double joint_effect(double a, double b) {
    return a < 1 && b < 1 ? fmin(a, b * DEPARTURE_PENALTY) : a * b;
}

// Adds the probe, and its change to each of the root's candidates that leaves that choice unsaid.
// Probes come in the order of their choices, so every combination is made once.
static void combine(Tuner *tuner, int first, Candidate *probe) {
    const Candidate *root = tuner->candidates.items[first];
    int axis = varied_axis(tuner, probe);
    double effect = probe->cost.seconds / root->cost.seconds;
    for (int i = first, end = tuner->candidates.count; i < end; i++) {
        const Candidate *base = tuner->candidates.items[i];
        if (base->place[axis] != 0)
            continue;
        Candidate *next =
            i == first ? probe
                       : vary(tuner, base, axis - tuner->tunables.count, probe->place[axis] - 1);
        next->cost.seconds = root->cost.seconds * DEPARTURE_PENALTY *
                             joint_effect(base->cost.seconds / root->cost.seconds, effect);
        PUSH(tuner->arena, &tuner->candidates, next);
    }
}

static void add_schedules(Tuner *tuner, const Root *root) {
    int first = tuner->candidates.count;
    PUSH(tuner->arena, &tuner->candidates, root->candidate);
    for (int i = 0; i < root->probes.count && (tuner->exhaustive || first < MOST_CANDIDATES); i++) {
        Candidate *probe = root->probes.items[i];
        if (candidate_fits(probe) && is_worth_trying(tuner, root, i)) {
            combine(tuner, first, probe);
        } else if (probe->stage != STAGE_NEW && !candidate_fits(probe)) {
            candidate_prune(probe);
            PUSH(tuner->arena, &tuner->pruned, probe);
        }
    }
}

// ---- The whole

static void add_earlier(Tuner *tuner, const char *setting) {
    for (int i = 0; i < tuner->candidates.count; i++)
        if (strcmp(tuner->candidates.items[i]->setting, setting) == 0) {
            tuner->candidates.items[i]->is_earlier = true;
            return;
        }
    Candidate *earlier = new_candidate(tuner, setting, NULL);
    earlier->is_earlier = true;
    PUSH(tuner->arena, &tuner->candidates, earlier);
}

static bool start_reference(Tuner *tuner, const Candidate *first, RootList roots) {
    if (roots.count == 0)
        return session_relay(tuner->session, first->kind, first->failure);
    tuner->reference.setting =
        first->outcome == OUTCOME_REFUSED ? roots.items[0].candidate->setting : "";
    return crew_ask_compiler(tuner, crew_idle_compiler(tuner), ASK_COMPILE, &tuner->reference);
}

bool space_survey(Tuner *tuner, const TuningRecordList *earlier) {
    enum { NEEDED_ROOTS = 64 };
    CandidateList all = enumerate_roots(tuner);
    if (!survey_all(tuner, all, NEEDED_ROOTS) || is_interrupted())
        return is_interrupted();
    RootList roots = prune_roots(tuner, all);
    mark_untuned(tuner, all.items[0]);
    CandidateList probes = {0};
    for (int i = 0; i < roots.count; i++)
        add_probes(tuner, &roots.items[i], &probes);
    if (!start_reference(tuner, all.items[0], roots) || !survey_all(tuner, probes, 0))
        return false;
    for (int i = 0; i < roots.count; i++)
        add_schedules(tuner, &roots.items[i]);
    for (int i = 0; i < earlier->count; i++)
        add_earlier(tuner, earlier->items[i].setting);
    return true;
}
