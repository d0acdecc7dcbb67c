// Finds a manifest, among the built-in files or on the disk, and checks it against a table of
// fields.
#include "operators/manifest.h"

#include "frontend/source.h"
#include "support/bundled.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { MOST_BYTES = 16 << 20 };

static const char MANIFEST_ENDING[] = ".json";
static const char TUNING_ENDING[] = ".tuning.json";

static bool ends_with(const char *text, const char *ending) {
    size_t length = strlen(text);
    return length >= strlen(ending) && strcmp(text + length - strlen(ending), ending) == 0;
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_name(const char *text) {
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return false;
    return *text && !isdigit((unsigned char)*text);
}

bool operator_manifest_fail(const OperatorManifest *manifest, Error *error, const char *format,
                            ...) {
    char problem[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    return error_set(error, TILEC_ERROR_PROGRAM, "%s: error: %s", manifest->path, problem);
}

const cJSON *operator_field(const OperatorManifest *manifest, const char *name) {
    return cJSON_GetObjectItemCaseSensitive(manifest->json, name);
}

const char *operator_value_text(Arena *arena, const cJSON *value) {
    if (cJSON_IsString(value))
        return value->valuestring;
    char text[64] = "";
    cJSON_PrintPreallocated((cJSON *)value, text, sizeof text, false);
    return arena_string(arena, text, strlen(text));
}

// ---- The shapes of fields

typedef bool Shape(const cJSON *value);

static bool all_are(const cJSON *parent, Shape *shape) {
    for (const cJSON *item = parent->child; item; item = item->next)
        if (!shape(item))
            return false;
    return true;
}

static bool is_list_of(const cJSON *value, Shape *shape) {
    return cJSON_IsArray(value) && value->child && all_are(value, shape);
}

static bool is_table_of(const cJSON *value, Shape *shape) {
    if (!cJSON_IsObject(value))
        return false;
    for (const cJSON *item = value->child; item; item = item->next)
        if (!is_name(item->string) || cJSON_GetObjectItemCaseSensitive(value, item->string) != item)
            return false;
    return all_are(value, shape);
}

static bool is_text(const cJSON *value) {
    return cJSON_IsString(value);
}

static bool is_word(const cJSON *value) {
    return is_text(value) && is_name(value->valuestring);
}

static bool is_truth(const cJSON *value) {
    return cJSON_IsBool(value);
}

static bool is_amount(const cJSON *value) {
    return cJSON_IsNumber(value) && value->valuedouble >= 0;
}

static bool is_constant(const cJSON *value) {
    return cJSON_IsNumber(value) || is_truth(value);
}

static bool is_value(const cJSON *value) {
    return is_constant(value) || is_text(value);
}

static bool is_texts(const cJSON *value) {
    return is_list_of(value, is_text);
}

static bool is_types(const cJSON *value) {
    return is_table_of(value, is_texts);
}

static bool is_options(const cJSON *value) {
    return is_table_of(value, is_constant);
}

static bool is_words(const cJSON *value) {
    return is_table_of(value, is_word);
}

static bool is_kernel_field(const cJSON *field) {
    if (strcmp(field->string, "defines") == 0)
        return is_table_of(field, is_value);
    return is_text(field) && (!strcmp(field->string, "kernel") || !strcmp(field->string, "when"));
}

static bool is_kernel(const cJSON *value) {
    return is_table_of(value, is_kernel_field) && cJSON_GetObjectItemCaseSensitive(value, "kernel");
}

static bool is_kernels(const cJSON *value) {
    return is_list_of(value, is_kernel);
}

static bool is_range(const cJSON *value) {
    return is_list_of(value, is_value) && cJSON_GetArraySize(value) == 2;
}

static bool is_ranges(const cJSON *value) {
    return is_table_of(value, is_range);
}

static bool is_tolerance(const cJSON *value) {
    return is_amount(value) || is_table_of(value, is_amount);
}

static bool is_case_field(const cJSON *field) {
    if (strcmp(field->string, "tolerance") == 0)
        return is_tolerance(field);
    return strcmp(field->string, "name") == 0 ? is_text(field) : is_value(field);
}

static bool is_case(const cJSON *value) {
    return is_table_of(value, is_case_field);
}

static bool is_cases(const cJSON *value) {
    return is_list_of(value, is_case);
}

static const struct {
    const char *name;
    bool is_required;
    Shape *shape;
    const char *expected;
} fields[] = {
    {"format", true, is_amount, "a number"},
    {"summary", true, is_text, "a string"},
    {"signature", true, is_texts, "a list of strings"},
    {"types", false, is_types, "an object that gives each typedef a list of types"},
    {"options", false, is_options, "an object that gives each const a number, true or false"},
    {"optional", false, is_words, "an object that gives each tensor the name of a const"},
    {"kernels", true, is_kernels,
     "a list of objects with 'kernel', and perhaps 'when' and 'defines'"},
    {"reference", true, is_text, "a string"},
    {"ranges", false, is_ranges, "an object that gives each tensor a list of two formulas"},
    {"prepare", false, is_text, "a string"},
    {"refine", false, is_text, "a string"},
    {"normalize", false, is_text, "a string"},
    {"tolerance", true, is_tolerance, "a number from 0, or an object that gives each type one"},
    {"rounds", false, is_truth, "true or false"},
    {"flops", false, is_value, "a formula"},
    {"bytes", false, is_value, "a formula"},
    {"products", false, is_word, "a type"},
    {"tests", true, is_cases, "a list of objects that give names their values"},
    {"workloads", false, is_cases, "a list of objects that give names their values"},
    {"torch", false, is_texts, "a list of strings"},
    {"backward", false, is_word, "the name of an operator"},
    {"backward_names", false, is_words, "an object that gives each name another"},
};

static bool check_field(const OperatorManifest *manifest, const cJSON *field, Error *error) {
    if (operator_field(manifest, field->string) != field)
        return operator_manifest_fail(manifest, error, "'%s' is given twice", field->string);
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (strcmp(fields[i].name, field->string) == 0)
            return fields[i].shape(field) ||
                   operator_manifest_fail(manifest, error, "'%s' must be %s", field->string,
                                          fields[i].expected);
    return operator_manifest_fail(manifest, error, "a manifest has no field '%s'", field->string);
}

static bool check_fields(const OperatorManifest *manifest, Error *error) {
    if (!cJSON_IsObject(manifest->json))
        return operator_manifest_fail(manifest, error, "a manifest must be a JSON object");
    const cJSON *format = operator_field(manifest, "format");
    if (cJSON_IsNumber(format) && format->valuedouble != OPERATOR_FORMAT)
        return operator_manifest_fail(manifest, error, "it is in format %g, and tilec %s reads %d",
                                      format->valuedouble, tilec_version(), OPERATOR_FORMAT);
    for (const cJSON *field = manifest->json->child; field; field = field->next)
        if (!check_field(manifest, field, error))
            return false;
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].is_required && !operator_field(manifest, fields[i].name))
            return operator_manifest_fail(manifest, error, "'%s' is missing", fields[i].name);
    return true;
}

// ---- Files

// Returns 0, or the `errno` of the failure.
static int read_text(Arena *arena, const char *path, const char **text) {
    const BundledFile *file = bundled_find(arena, path);
    Text bytes = {0};
    int failure = file ? 0 : source_read(arena, path, MOST_BYTES, &bytes);
    *text = file ? file->text : failure ? NULL : text_string(&bytes);
    return failure;
}

static bool fail_reading(const char *path, int failure, Error *error) {
    char reason[128] = "";
    strerror_r(failure, reason, sizeof reason);
    return error_set(error, TILEC_ERROR_FILE, "cannot read '%s': %s", path, reason);
}

static bool parse(OperatorManifest *manifest, Error *error) {
    const char *text = manifest->text;
    const char *end = text;
    errno = 0;
    manifest->json = cJSON_ParseWithOpts(text, &end, true);
    if (manifest->json)
        return true;
    if (errno == ENOMEM)
        return error_out_of_memory(error);
    int line = 1;
    for (const char *at = text; at < end; at++)
        line += *at == '\n';
    return error_set(error, TILEC_ERROR_PROGRAM, "%s:%d: error: this is not JSON in UTF-8",
                     manifest->path, line);
}

static const char *find_built_in(Arena *arena, const char *name, Error *error) {
    Text names = {.arena = arena};
    for (const BundledFile *file = bundled_files; file->path; file++) {
        if (file->operator_name && strcmp(file->operator_name, name) == 0)
            return file->path;
        if (file->operator_name)
            text_format(&names, "%s%s", names.length ? ", " : "", file->operator_name);
    }
    error_set(error, TILEC_ERROR_ARGUMENT, "there is no operator '%s'; there are %s", name,
              text_string(&names));
    return NULL;
}

bool operator_manifest_read(Arena *arena, const char *name, OperatorManifest *manifest,
                            Error *error) {
    const char *path = ends_with(name, MANIFEST_ENDING) ? name : find_built_in(arena, name, error);
    if (!path)
        return false;
    const char *base = base_name(path);
    manifest->path = arena_string(arena, path, strlen(path));
    manifest->name = arena_string(arena, base, strlen(base) - strlen(MANIFEST_ENDING));
    int failure = read_text(arena, path, &manifest->text);
    if (failure)
        return fail_reading(path, failure, error);
    if (!is_name(manifest->name))
        return operator_manifest_fail(manifest, error,
                                      "an operator is named after its file, and '%s' is no C name",
                                      manifest->name);
    return parse(manifest, error) && check_fields(manifest, error);
}

static const char *beside(Arena *arena, const OperatorManifest *manifest, const char *file) {
    int folder = *file == '/' ? 0 : (int)(base_name(manifest->path) - manifest->path);
    return arena_format(arena, "%.*s%s", folder, manifest->path, file);
}

KernelPlace operator_kernel_place(Arena *arena, const OperatorManifest *manifest,
                                  const char *text) {
    const char *colon = strrchr(text, ':');
    if (!colon || !is_name(colon + 1))
        return (KernelPlace){beside(arena, manifest, text), manifest->name};
    return (KernelPlace){beside(arena, manifest, arena_string(arena, text, (size_t)(colon - text))),
                         colon + 1};
}

bool operator_tuning(Arena *arena, const OperatorManifest *manifest, const char **text,
                     Error *error) {
    const char *path =
        beside(arena, manifest, arena_format(arena, "%s%s", manifest->name, TUNING_ENDING));
    int failure = read_text(arena, path, text);
    return !failure || failure == ENOENT || fail_reading(path, failure, error);
}

const char *tilec_operator_name(int index) {
    for (const BundledFile *file = bundled_files; file->path; file++)
        if (file->operator_name && index-- == 0)
            return file->operator_name;
    return NULL;
}
