// A module's tuning: the setting that its options force, or the entries that were measured for its
// kernels. Files are read once, when the module is made.
#include "driver/handles.h"
#include "support/bundled.h"

#include <string.h>

// Far above any real size, so that a size which is left open prefers the largest entry.
static const double OPEN_SIZE = 0x1p40;

// Entries with the same setting share it, and so share their code.
static const char *intern_setting(tilec_kernel *kernel, const char *text,
                                  const TuneSetting **setting) {
    tilec_module *module = kernel->module;
    for (int i = 0; i < kernel->entries.count; i++) {
        *setting = kernel->entries.items[i].setting;
        if (strcmp((*setting)->text, text) == 0)
            return NULL;
    }
    TuneSetting *parsed = NEW(&module->arena, TuneSetting);
    *setting = parsed;
    return setting_parse(&module->arena, module->program, text, true, parsed);
}

static const char *add_entry(tilec_kernel *kernel, const TuningRecord *record, const char *file,
                             bool is_stored) {
    Arena *arena = &kernel->module->arena;
    TuningEntry entry = {.record = record, .file = file, .is_stored = is_stored};
    for (int i = 0; i < record->sizes.count; i++) {
        NamedSize size = record->sizes.items[i];
        int index = tilec_kernel_find_parameter(kernel, size.name);
        if (index < 0 || kernel->signature.parameters[index].info.kind != TILEC_PARAMETER_SIZE)
            return arena_format(arena, "%s has no size '%s'", record->kernel, size.name);
        PUSH(arena, &entry.sizes, ((EntrySize){index, (double)size.value + 1}));
    }
    const char *problem = intern_setting(kernel, record->setting, &entry.setting);
    if (!problem)
        PUSH(arena, &kernel->entries, entry);
    return problem;
}

static const char *add_entries(Job *job, tilec_kernel *kernel, TuningRecordList records,
                               const char *file, bool is_stored) {
    TuningRecord own = tuning_record_for(&job->arena, job->module->program, kernel->signature.name);
    bool has_name = false;
    bool has_source = false;
    for (int i = 0; i < records.count; i++) {
        const TuningRecord *record = &records.items[i];
        if (strcmp(record->kernel, own.kernel) != 0)
            continue;
        has_name = true;
        if (strcmp(record->source, own.source) != 0)
            continue;
        has_source = true;
        const char *problem = strcmp(record->defines, own.defines) == 0
                                  ? add_entry(kernel, record, file, is_stored)
                                  : NULL;
        if (problem)
            return arena_format(&job->arena, "cannot use %s as a tuning file: in entry %d, %s",
                                file, i + 1, problem);
    }
    if (has_name && !has_source)
        report(&job->diagnostics, SEVERITY_WARNING, (Location){0},
               "%s has entries for %s only as its source was before a change; tune it again", file,
               own.kernel);
    return NULL;
}

static const char *add_text(Job *job, const char *file, Text text, bool is_stored) {
    tilec_module *module = job->module;
    TuningRecordList records;
    const char *problem = tuning_file_parse(&module->arena, file, text, &records);
    for (int i = 0; !problem && i < module->kernel_count; i++)
        problem = add_entries(job, &module->kernels[i], records, file, is_stored);
    return problem;
}

static const char *add_named_file(Job *job, const tilec_compile_options *options) {
    tilec_module *module = job->module;
    const tilec_module *earlier = options->files_from;
    const char *path = arena_format(&module->arena, "%s", options->tuning_file);
    Text *text = &module->tuning_content;
    const char *problem = NULL;
    module->tuning_path = path;
    *text = (Text){.arena = &module->arena};
    if (!earlier || !earlier->tuning_path || strcmp(earlier->tuning_path, path) != 0)
        problem = tuning_file_load(&module->arena, path, true, text);
    else if (earlier->tuning_content.length > 0)
        text_append(text, earlier->tuning_content.data, earlier->tuning_content.length);
    return problem ? problem : add_text(job, path, *text, false);
}

// Nobody asked for the store by name, so a fault in it costs only speed.
static void add_store(Job *job) {
    const char *path = tuning_store_path(&job->module->arena, job->module->program);
    if (!path)
        return;
    Text text;
    const char *problem = tuning_file_load(&job->arena, path, false, &text);
    if (problem || (problem = add_text(job, path, text, true)))
        report(&job->diagnostics, SEVERITY_WARNING, (Location){0}, "%s", problem);
}

static bool admit_entries(Job *job, tilec_kernel *kernel) {
    Arena *arena = &job->module->arena;
    const tilec_device *device = job->module->device;
    if (device)
        kernel->own_entries =
            entries_for(arena, kernel, device->target, device->device->info.name, true);
    Specialization *untuned = atomic_load(&kernel->specializations);
    return !untuned || specialization_add_guard(job, arena, kernel, untuned);
}

// A file that is named and does nothing is likely a mistake. A library's, which stands beside the
// store, is meant for some devices only.
static void warn_if_unused(Job *job, const tilec_compile_options *options) {
    const tilec_module *module = job->module;
    if (!options->tuning_file || options->store == TILEC_STORE_ALSO || module->kernel_count == 0)
        return;
    for (int i = 0; i < module->kernel_count; i++)
        if ((module->device ? module->kernels[i].own_entries : module->kernels[i].entries).count >
            0)
            return;
    const char *changes = program_changes(module->program);
    report(&job->diagnostics, SEVERITY_WARNING, (Location){0}, "%s has no entry for %s%s%s%s%s",
           options->tuning_file,
           module->kernel_count == 1 ? module->kernels[0].signature.name : module->name,
           *changes ? " with " : "", changes, module->device ? " on " : "",
           module->device ? module->device->target : "");
}

bool tuning_force(Job *job, const char *text) {
    tilec_module *module = job->module;
    TuneSetting *setting = NEW(&module->arena, TuneSetting);
    module->setting = setting;
    const char *problem = setting_parse(&module->arena, module->program, text, false, setting);
    return !problem || error_set(job->error, TILEC_ERROR_ARGUMENT, "in the setting, %s", problem);
}

bool tuning_read(Job *job, const tilec_compile_options *options) {
    tilec_module *module = job->module;
    bool is_named = options->tuning_file || options->tuning_text;
    if (options->store == TILEC_STORE_ALSO || (options->store == TILEC_STORE_DEFAULT && !is_named))
        add_store(job);
    const char *problem = options->tuning_file ? add_named_file(job, options) : NULL;
    if (!problem && options->tuning_text) {
        Text text = {.arena = &job->arena};
        text_add(&text, options->tuning_text);
        bool is_library = bundled_find(&job->arena, module->name) != NULL;
        problem =
            add_text(job, is_library ? "the operator's tuning file" : "'tuning_text'", text, false);
    }
    if (problem)
        return error_set(job->error, TILEC_ERROR_FILE, "%s", problem);
    for (int i = 0; i < module->kernel_count; i++)
        if (module->kernels[i].entries.count > 0 && !admit_entries(job, &module->kernels[i]))
            return false;
    warn_if_unused(job, options);
    return true;
}

EntryList entries_for(Arena *arena, const tilec_kernel *kernel, const char *target,
                      const char *device, bool with_stored) {
    EntryList of_target = {0};
    EntryList of_device = {0};
    for (int i = 0; i < kernel->entries.count; i++) {
        TuningEntry entry = kernel->entries.items[i];
        if (strcmp(entry.record->target, target) != 0 || (entry.is_stored && !with_stored))
            continue;
        PUSH(arena, &of_target, entry);
        if (device && strcmp(entry.record->device, device) == 0)
            PUSH(arena, &of_device, entry);
    }
    return of_device.count ? of_device : of_target;
}

static double size_of(const tilec_kernel *kernel, const Call *call, int index) {
    const ParameterSpec *parameter = &kernel->signature.parameters[index];
    if (call && call->operands[index].known)
        return (double)(int64_t)call->operands[index].value;
    return parameter->info.has_value ? (double)(int64_t)parameter->value : OPEN_SIZE;
}

double entry_distance(const tilec_kernel *kernel, const TuningEntry *entry, const Call *call) {
    double distance = 1;
    for (int i = 0; i < entry->sizes.count; i++) {
        double tuned = entry->sizes.items[i].plus_one;
        double wanted = size_of(kernel, call, entry->sizes.items[i].parameter) + 1;
        distance *= tuned > wanted ? tuned / wanted : wanted / tuned;
    }
    return distance;
}
