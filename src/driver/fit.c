// Lowers a specialization. If its tiles do not fit the target, other values of its `tune` names are
// tried, nearest first; if none fits either, those that come closest are kept. Before that, a
// tuning entry's schedule is given up if it is to blame.
#include "driver/handles.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PREFIX_NAME_LIMIT = 64, MOST_COMBINATIONS = 1 << 14, MOST_ATTEMPTS = 128 };

// A little past the registers costs a few spills, and the author may have meant it.
static const double FAR_PAST_REGISTERS = 1.25;

typedef struct {
    const Backend *backend;
    const tilec_kernel *kernel;
    const Specialization *specialization;
    const TensorClass *tensors;
    const char *prefix;
    bool is_unscheduled; // the setting's schedule has been given up
} Fitting;

typedef struct {
    Kernel *kernel;
    bool lowered;
} Attempt;

typedef struct {
    int number; // its digits are the places in the lists, the first name's lowest
    double distance;
} Combination;

// Profilers show this name, so it keeps the kernel's, as far as that is plain ASCII.
static const char *function_prefix(Arena *arena, const char *name, const char *label) {
    char *prefix = arena_format(arena, "tile_%.*s_%s", PREFIX_NAME_LIMIT, name, label);
    for (char *letter = prefix; *letter; letter++)
        if (*letter & 0x80 || !isalnum((unsigned char)*letter))
            *letter = '_';
    return prefix;
}

static Attempt attempt(const Fitting *fitting, const Build *build, const Kernel *ir) {
    Kernel *kernel = kernel_clone(build->arena, ir);
    return (Attempt){kernel,
                     fitting->backend->lower(build, kernel, fitting->tensors, fitting->prefix)};
}

static double register_excess(const Kernel *kernel) {
    return fmax(kernel->register_pressure - FAR_PAST_REGISTERS, 0);
}

bool kernel_overflows(const Kernel *kernel) {
    return kernel->shared_excess > 0 || register_excess(kernel) > 0;
}

static bool comes_closer(Attempt a, Attempt b) {
    if (!a.lowered || !b.lowered)
        return a.lowered;
    if (a.kernel->shared_excess != b.kernel->shared_excess)
        return a.kernel->shared_excess < b.kernel->shared_excess;
    return register_excess(a.kernel) < register_excess(b.kernel);
}

// ---- The other values

static bool is_forced(const Fitting *fitting, const char *name) {
    const TuneSetting *forced = fitting->kernel->module->setting;
    for (int i = 0; forced && i < forced->picks.count; i++)
        if (strcmp(forced->picks.items[i].name, name) == 0)
            return true;
    return false;
}

static double value_distance(const char *from, const char *to) {
    double a = strtod(from, NULL);
    double b = strtod(to, NULL);
    return a > 0 && b > 0 ? fabs(log2(a / b)) : strcmp(from, to) != 0;
}

// Fills `picks` unless it is NULL. A forced name keeps its value, and takes no digit.
static double decode(const Fitting *fitting, int number, Pick *picks) {
    TunableList tunables = fitting->specialization->tunables;
    double distance = 0;
    for (int i = 0; i < tunables.count; i++) {
        const Tunable *tunable = &tunables.items[i];
        int count = is_forced(fitting, tunable->name) ? 1 : tunable->values.count;
        int index = (tunable->chosen + number % count) % tunable->values.count;
        number /= count;
        distance +=
            value_distance(tunable->values.items[tunable->chosen], tunable->values.items[index]);
        if (picks)
            picks[i] = (Pick){.name = tunable->name, .index = index};
    }
    return distance;
}

static int count_combinations(const Fitting *fitting) {
    TunableList tunables = fitting->specialization->tunables;
    double count = 1;
    for (int i = 0; i < tunables.count; i++)
        count *= is_forced(fitting, tunables.items[i].name) ? 1 : tunables.items[i].values.count;
    return (int)fmin(count, MOST_COMBINATIONS);
}

static int nearer_first(const void *left, const void *right) {
    const Combination *a = left;
    const Combination *b = right;
    if (fabs(a->distance - b->distance) > 1e-9)
        return a->distance < b->distance ? -1 : 1;
    return a->number - b->number;
}

// The variant will serve all that the specialization does, so it may fix no other size.
static bool fixes_no_more(const Kernel *ir, const Kernel *original) {
    for (int i = 0; i < ir->parameters.count; i++)
        if (ir->parameters.items[i].has_value && !original->parameters.items[i].has_value)
            return false;
    return true;
}

static Kernel *build_combination(const Fitting *fitting, const Build *quiet, int number,
                                 TunableList *tunables) {
    const Specialization *specialization = fitting->specialization;
    int count = specialization->tunables.count;
    PickList picks = {NEW_ARRAY(quiet->arena, Pick, count), count, count};
    decode(fitting, number, picks.items);
    Kernel *ir = frontend_build_tuned(
        quiet->arena, quiet->diagnostics, fitting->kernel->module->program, fitting->kernel->index,
        sizes_of(quiet->arena, specialization->ir), NULL, picks, tunables);
    if (!ir || !fixes_no_more(ir, specialization->ir))
        return NULL;
    if (specialization->setting && !fitting->is_unscheduled)
        setting_apply(specialization->setting, ir);
    return ir;
}

static Build quiet_build(const Build *build) {
    Build quiet = *build;
    quiet.diagnostics = NEW(build->arena, Diagnostics);
    quiet.diagnostics->arena = build->arena;
    quiet.dump_after = NULL;
    return quiet;
}

// An entry was measured at other sizes, where its threads had registers to spare. Returns the same
// values with the compiler's own schedule, or NULL if the entry's is no worse.
static const Kernel *find_unscheduled(Fitting *fitting, const Build *build, const Kernel *first) {
    if (fitting->kernel->module->setting || fitting->specialization->scheduled.count == 0 ||
        first->register_pressure <= 1)
        return NULL;
    Build quiet = quiet_build(build);
    fitting->is_unscheduled = true;
    const Kernel *ir = build_combination(fitting, &quiet, 0, &(TunableList){0});
    Attempt next = ir ? attempt(fitting, &quiet, ir) : (Attempt){0};
    fitting->is_unscheduled = next.lowered && next.kernel->shared_excess <= first->shared_excess &&
                              next.kernel->register_pressure < first->register_pressure;
    return fitting->is_unscheduled ? ir : NULL;
}

// Returns NULL if none comes closer than `best`.
static const Kernel *find_closer(const Fitting *fitting, const Build *build, Attempt best,
                                 TunableList *chosen) {
    int count = count_combinations(fitting);
    Combination *order = NEW_ARRAY(build->arena, Combination, count);
    for (int i = 0; i < count; i++)
        order[i] = (Combination){i, decode(fitting, i, NULL)};
    qsort(order, (size_t)count, sizeof *order, nearer_first);
    const Kernel *found = NULL;
    for (int i = 1;
         i < count && i <= MOST_ATTEMPTS && (!best.lowered || kernel_overflows(best.kernel)); i++) {
        Build quiet = quiet_build(build);
        TunableList tunables = {0};
        const Kernel *ir = build_combination(fitting, &quiet, order[i].number, &tunables);
        Attempt next = ir ? attempt(fitting, &quiet, ir) : (Attempt){0};
        if (comes_closer(next, best)) {
            best = next;
            found = ir;
            *chosen = tunables;
        }
    }
    return found;
}

// ---- Lowering

static void remark_on_change(const Fitting *fitting, const Build *build, Attempt first,
                             TunableList chosen) {
    TunableList tunables = fitting->specialization->tunables;
    const char *reason =
        first.kernel->shared_excess > 0
            ? arena_format(build->arena, "%lld bytes more shared memory than %s has",
                           (long long)first.kernel->shared_excess,
                           build->arch ? build->arch : fitting->backend->name)
            : arena_format(build->arena, "%.1f times the registers that a thread has",
                           first.kernel->register_pressure);
    report(build->diagnostics, SEVERITY_REFUSAL, tunables.items[0].location,
           "%s would need %s, so the kernel takes %s", tunables_text(build->arena, tunables),
           reason, tunables_text(build->arena, chosen));
}

// A tuned schedule was measured on other tensors, and its user cannot act on a warning about it.
static void soften_warnings(Diagnostics *diagnostics, int first, LocationList places) {
    for (int i = first; i < diagnostics->list.count; i++) {
        Diagnostic *item = &diagnostics->list.items[i];
        for (int p = 0; item->severity == SEVERITY_WARNING && p < places.count; p++)
            if (item->location.source == places.items[p].source &&
                item->location.line == places.items[p].line &&
                item->location.column == places.items[p].column)
                item->severity = SEVERITY_REFUSAL;
    }
}

static void take_back(const Build *build, Diagnostics before, size_t dumped) {
    *build->diagnostics = before;
    if (build->dump)
        build->dump->length = dumped;
}

Kernel *variant_lower(const Build *build, const Backend *backend, const tilec_kernel *kernel,
                      const Specialization *specialization, const TensorClass *tensors,
                      const char *label) {
    Fitting fitting = {backend, kernel, specialization, tensors,
                       .prefix = function_prefix(build->arena, specialization->ir->name, label)};
    Diagnostics before = *build->diagnostics;
    size_t dumped = build->dump ? build->dump->length : 0;
    Attempt result = attempt(&fitting, build, specialization->ir);
    const Kernel *unscheduled = find_unscheduled(&fitting, build, result.kernel);
    if (unscheduled) {
        take_back(build, before, dumped);
        report(build->diagnostics, SEVERITY_REFUSAL, unscheduled->location,
               "the tuned schedule would need %.1f times the registers that a thread has, so the "
               "compiler chooses its own",
               result.kernel->register_pressure);
        before = *build->diagnostics;
        result = attempt(&fitting, build, unscheduled);
    }
    TunableList chosen = {0};
    const Kernel *closer =
        kernel_overflows(result.kernel) ? find_closer(&fitting, build, result, &chosen) : NULL;
    if (closer) {
        take_back(build, before, dumped);
        remark_on_change(&fitting, build, result, chosen);
        result = attempt(&fitting, build, closer);
    }
    if (!kernel->module->setting)
        soften_warnings(build->diagnostics, before.list.count, specialization->scheduled);
    return result.lowered ? result.kernel : NULL;
}
