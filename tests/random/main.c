// Compares a target with the interpreter on random programs, or on saved cases.
#include "../unit/own_cache.h"
#include "generate.h"
#include "trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77, PROGRESS_STEP = 100 };

static const char usage[] =
    "usage: random_programs [options] [CASE.tile...]\n"
    "Runs the given cases, or else random ones, on a target and in the interpreter.\n"
    "  -t TARGET     sim:sm_90a (default), sim:sm_80, cuda, cuda:sm_80, cpu or interp\n"
    "  --seed N      the first program's number (1); the others follow it\n"
    "  --count N     how many programs (100)\n"
    "  --jobs N      worker processes (1)\n"
    "  --timeout S   seconds for one program (120)\n"
    "  --stop S      start no program after this many seconds (never)\n"
    "  --shrink S    seconds to spend shrinking each kind of failure (60)\n"
    "  --out FOLDER  an existing folder for the failing cases (.)\n"
    "  --setting S   compile with this setting, such as turns=1,hoisted=1\n"
    "  --engine      make programs of several grids, fused into one launch\n"
    "  --print       print the programs instead of running them\n";

typedef struct {
    const char *target, *folder, *setting;
    long long seed, count, jobs, timeout, stop, shrink;
    bool print, engine;
    VECTOR(const char *) files;
} Options;

typedef struct {
    uint64_t number;
    Outcome outcome;
} Failure;

typedef struct {
    Arena *arena;
    Options options;
    Pool *pool;
    int finished;
    int verdicts[VERDICT_COUNT], reached[INTRINSIC_COUNT];
    int hopper; // programs with both bulk loads and wgmma
    VECTOR(Failure) failures;
} Session;

static const char *const verdict_names[VERDICT_COUNT] = {
    "agree", "too large", "not on this target", "unavailable", "invalid", "error", "wrong result",
    "crash", "hang"};

static bool parse_value(Options *options, const char *name, const char *value) {
    const struct {
        const char *name;
        long long *value;
    } numbers[] = {{"--seed", &options->seed}, {"--count", &options->count},
                   {"--jobs", &options->jobs}, {"--timeout", &options->timeout},
                   {"--stop", &options->stop}, {"--shrink", &options->shrink}};
    for (int i = 0; i < COUNT_OF(numbers); i++)
        if (strcmp(name, numbers[i].name) == 0) {
            char *end = NULL;
            *numbers[i].value = strtoll(value, &end, 10);
            return end != value && !*end && *numbers[i].value >= 0;
        }
    const char **text = strcmp(name, "-t") == 0          ? &options->target
                        : strcmp(name, "--out") == 0     ? &options->folder
                        : strcmp(name, "--setting") == 0 ? &options->setting
                                                         : NULL;
    if (text)
        *text = value;
    return text != NULL;
}

static bool parse_options(Arena *arena, int count, char **words, Options *options) {
    *options = (Options){"sim:sm_90a", ".", NULL, 1, 100, 1, 120, 0, 60, false, false, {0}};
    for (int i = 1; i < count; i++) {
        if (words[i][0] != '-')
            PUSH(arena, &options->files, words[i]);
        else if (strcmp(words[i], "--print") == 0)
            options->print = true;
        else if (strcmp(words[i], "--engine") == 0)
            options->engine = true;
        else if (++i == count || !parse_value(options, words[i - 1], words[i]))
            return false;
    }
    if (options->files.count > 0) {
        options->seed = 0;
        options->count = options->files.count;
    }
    return options->jobs > 0 && options->jobs <= 1024;
}

// ---- Cases

static const char *read_case(Arena *arena, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        exit(EXIT_USAGE);
    }
    Text text = {.arena = arena};
    char block[4096];
    while (!feof(file) && !ferror(file))
        text_append(&text, block, fread(block, 1, sizeof block, file));
    fclose(file);
    return text_string(&text);
}

static const char *case_text(Arena *arena, const Options *options, uint64_t number) {
    return options->files.count ? read_case(arena, options->files.items[number])
                                : generate_case(arena, number, options->engine);
}

static const char *case_name(Session *session, uint64_t number) {
    if (session->options.files.count)
        return session->options.files.items[number];
    return arena_format(session->arena, "seed %" PRIu64, number);
}

static void start_case(Session *session, uint64_t number) {
    Arena arena = {.on_exhaustion = session->arena->on_exhaustion};
    const char *text = case_text(&arena, &session->options, number);
    if (session->options.print)
        fputs(text, stdout);
    else
        pool_start(session->pool, text, number);
    arena_free(&arena);
}

static void finish_case(Session *session) {
    Failure result;
    result.number = pool_finish(session->pool, &result.outcome);
    const Outcome *outcome = &result.outcome;
    const bool *reached = outcome->reached;
    session->verdicts[outcome->verdict]++;
    for (int i = 0; i < INTRINSIC_COUNT; i++)
        session->reached[i] += reached[i];
    session->hopper += (reached[INTRINSIC_BOX_LOAD] || reached[INTRINSIC_BOX_MULTICAST]) &&
                       (reached[INTRINSIC_WGMMA] || reached[INTRINSIC_WGMMA_REGISTERS]);
    if (outcome->verdict != VERDICT_AGREES)
        printf("%s: %s: %.*s\n", case_name(session, result.number), verdict_names[outcome->verdict],
               (int)strcspn(outcome->message, "\n"), outcome->message);
    if (outcome->verdict >= VERDICT_INVALID)
        PUSH(session->arena, &session->failures, result);
    if (++session->finished % PROGRESS_STEP == 0)
        printf("%d run, %d failed\n", session->finished, session->failures.count);
    fflush(stdout);
}

static void run_cases(Session *session) {
    const Options *options = &session->options;
    time_t start = time(NULL);
    for (long long i = 0; i < options->count && !session->verdicts[VERDICT_UNAVAILABLE]; i++) {
        if (options->stop && time(NULL) - start >= options->stop)
            break;
        start_case(session, (uint64_t)options->seed + (uint64_t)i);
        if (pool_idle_count(session->pool) == 0)
            finish_case(session);
    }
    while (pool_busy_count(session->pool) > 0)
        finish_case(session);
}

// ---- Reports

static void save_failure(Session *session, const Failure *failure, const char *text) {
    const Options *options = &session->options;
    char *target = arena_format(session->arena, "%s", options->target);
    for (char *colon = strchr(target, ':'); colon; colon = strchr(colon, ':'))
        *colon = '-';
    const char *path = arena_format(session->arena, "%s/%s-%s%" PRIu64 ".tile", options->folder,
                                    target, options->files.count ? "shrunk" : "", failure->number);
    FILE *file = fopen(path, "w");
    if (!file) {
        perror(path);
        return;
    }
    const char *message = failure->outcome.message;
    const char *command = arena_format(session->arena, "random_programs -t %s", options->target);
    if (options->setting)
        command = arena_format(session->arena, "%s --setting '%s'", command, options->setting);
    fprintf(file, "%s// On %s: %s: %.*s\n// To repeat: %s THIS_FILE\n", text, options->target,
            verdict_names[failure->outcome.verdict], (int)strcspn(message, "\n"), message, command);
    fclose(file);
    printf("\n%s: %s\nTo repeat: %s %s\n", case_name(session, failure->number), message, command,
           path);
    fflush(stdout);
}

// Wrong results all look alike, so the first few are each shrunk; of the rest, one of each kind.
static void shrink_failures(Session *session) {
    enum { MOST_WRONG_RESULTS = 5 };
    Arena *arena = session->arena;
    VECTOR(const char *) seen = {0};
    for (int i = 0; i < session->failures.count && session->options.shrink > 0; i++) {
        Failure *failure = &session->failures.items[i];
        const char *signature = outcome_signature(arena, &failure->outcome);
        int earlier = 0;
        for (int other = 0; other < seen.count; other++)
            earlier += strcmp(seen.items[other], signature) == 0;
        PUSH(arena, &seen, signature);
        if (earlier >= (failure->outcome.verdict == VERDICT_DIFFERS ? MOST_WRONG_RESULTS : 1))
            continue;
        const char *text = case_text(arena, &session->options, failure->number);
        save_failure(session, failure,
                     shrink_case(arena, session->pool, text, &failure->outcome,
                                 (int)session->options.shrink));
    }
}

static void print_summary(const Session *session, long long seconds) {
    int compared = session->verdicts[VERDICT_AGREES] + session->verdicts[VERDICT_DIFFERS];
    if (session->reached[INTRINSIC_THREAD_INDEX] > 0) {
        printf("\n%-22s programs\n", "lowering");
        for (Intrinsic i = 0; i < INTRINSIC_COUNT; i++)
            printf("%-22s %8d\n", intrinsic_name(i), session->reached[i]);
        printf("%-22s %8d (%d%%)\n", "TMA and wgmma together", session->hopper,
               100 * session->hopper / compared);
    }
    printf("\n%d programs on %s in %lld s", session->finished, session->options.target, seconds);
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (session->verdicts[verdict] > 0)
            printf("; %s: %d", verdict_names[verdict], session->verdicts[verdict]);
    printf("\n");
}

static int run_session(Session *session) {
    const Options *options = &session->options;
    session->pool =
        pool_open(session->arena, (PoolOptions){options->target, (int)options->jobs,
                                                (unsigned)options->timeout, options->setting});
    time_t start = time(NULL);
    run_cases(session);
    if (!options->print)
        print_summary(session, (long long)(time(NULL) - start));
    shrink_failures(session);
    pool_close(session->pool);
    if (session->failures.count > 0)
        return EXIT_FAILURE;
    return session->verdicts[VERDICT_UNAVAILABLE] ? EXIT_SKIPPED : EXIT_SUCCESS;
}

int main(int count, char **words) {
    avoid_users_cache();
    static jmp_buf on_exhaustion;
    static Arena arena = {.on_exhaustion = &on_exhaustion};
    if (setjmp(on_exhaustion)) {
        fputs("out of memory\n", stderr);
        return EXIT_FAILURE;
    }
    // A pass that breaks the IR is named, and a wrong protocol traps instead of hanging a GPU.
    setenv("TILEC_VERIFY", "1", 0);
    setenv("TILEC_BOUNDED_WAITS", "1", 0);
    Session session = {.arena = &arena};
    int status = EXIT_USAGE;
    if (parse_options(&arena, count, words, &session.options))
        status = run_session(&session);
    else
        fputs(usage, stderr);
    arena_free(&arena);
    return status;
}
