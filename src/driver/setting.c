// The table of schedule choices, and settings' text. A new row is all that it takes for a choice to
// be searched, forced and stored. Files hold the names, so a row is never renamed or removed.
#include "driver/setting.h"

#include "ir/attributes.h"

#include <stdlib.h>
#include <string.h>

#define TRIES(...) .value_count = COUNT_OF(((int[]){__VA_ARGS__})), .values = {__VA_ARGS__}

static const ScheduleChoice choices[] = {
    {"threads", OP_GRID, "threads", .most = 1024, .stays_near = true,
     TRIES(64, 128, 256, 512, 1024)},
    {"stages", OP_FOR, "stages", .most = 64, TRIES(2, 3, 4, 6)},
    {"cluster", OP_GRID, "cluster", .most = 16, TRIES(1, 2, 4)},
    {"persistent", OP_GRID, "persistent", "transient", .most = 1, TRIES(0, 1)},
    {"turns", OP_FOR, "turns", .most = 1, TRIES(1)},
    {"ringed", OP_FOR, "ringed", .most = 1, TRIES(1)},
    {"hoisted", OP_GRID, "hoisted", .most = 1, TRIES(1), .adds_grids = true},
    {"band", OP_GRID, "band", .most = 1024, .orders_blocks = true, TRIES(4, 8, 32)},
    {"serial", OP_GRID, "serial", .most = 1},
    {"eager", OP_GRID, "eager", .most = 1, TRIES(1)},
    {"lead", OP_GRID, "lead", .most = 1024, TRIES(128, 256)},
    {"pace", OP_GRID, "pace", .most = 1024, TRIES(8, 16)},
    {"flight", OP_GRID, "flight", .most = 1024, TRIES(96)},
};

const ScheduleChoice *schedule_choice(int index) {
    return index < COUNT_OF(choices) ? &choices[index] : NULL;
}

// ---- Text

static const char *unknown_name(Arena *arena, const char *name) {
    Text text = {.arena = arena};
    text_format(&text, "'%s' is neither a tune of the program nor one of", name);
    for (int i = 0; i < COUNT_OF(choices); i++)
        text_format(&text, "%s %s", i ? "," : "", choices[i].name);
    return text_string(&text);
}

static const ScheduleChoice *find_choice(const char *name) {
    for (int i = 0; i < COUNT_OF(choices); i++)
        if (strcmp(choices[i].name, name) == 0)
            return &choices[i];
    return NULL;
}

static const char *add_choice(Arena *arena, const ScheduleChoice *choice, const char *text,
                              TuneSetting *setting) {
    char *end = NULL;
    long value = strtol(text, &end, 10);
    int least = choice->zero_attribute ? 0 : 1;
    if (*end || value < least || value > choice->most)
        return arena_format(arena, "%s takes a whole number from %d to %d, not '%s'", choice->name,
                            least, choice->most, text);
    PUSH(arena, &setting->schedule, ((SchedulePick){choice, (int)value}));
    return NULL;
}

static bool has_name(const TuneSetting *setting, const char *name) {
    for (int i = 0; i < setting->picks.count; i++)
        if (strcmp(setting->picks.items[i].name, name) == 0)
            return true;
    for (int i = 0; i < setting->schedule.count; i++)
        if (strcmp(setting->schedule.items[i].choice->name, name) == 0)
            return true;
    return false;
}

const char *setting_parse(Arena *arena, const Program *program, const char *text, bool lenient,
                          TuneSetting *setting) {
    static const char separators[] = " ,\t\r\n";
    *setting = (TuneSetting){.text = arena_string(arena, text, strlen(text))};
    while (*(text += strspn(text, separators))) {
        char *name = arena_string(arena, text, strcspn(text, separators));
        text += strlen(name);
        char *value = strchr(name, '=');
        if (!value || value == name || !value[1])
            return arena_format(arena, "expected NAME=VALUE, not '%s'", name);
        *value++ = '\0';
        const char *problem = NULL;
        if (has_name(setting, name))
            problem = arena_format(arena, "'%s' is given twice", name);
        else if (program_declares_tune(program, name))
            PUSH(arena, &setting->picks, ((Pick){.name = name, .value = value}));
        else if (find_choice(name))
            problem = add_choice(arena, find_choice(name), value, setting);
        else if (!lenient)
            problem = unknown_name(arena, name);
        if (problem)
            return problem;
    }
    return NULL;
}

const char *tunables_text(Arena *arena, TunableList tunables) {
    Text text = {.arena = arena};
    for (int i = 0; i < tunables.count; i++) {
        const Tunable *tunable = &tunables.items[i];
        text_format(&text, "%s%s=%s", i ? " " : "", tunable->name,
                    tunable->values.items[tunable->chosen]);
    }
    return text_string(&text);
}

// ---- Into the IR

static const AttributeField *field_named(const char *name) {
    int index = 0;
    while (strcmp(attribute_field(index)->name, name) != 0)
        index++;
    return attribute_field(index);
}

static bool apply_pick(SchedulePick pick, Op *op) {
    const ScheduleChoice *choice = pick.choice;
    if (op->kind != choice->op || (op->kind == OP_FOR && !op->attr.pipelined) ||
        attribute_given(&op->attr, field_named(choice->attribute)))
        return false;
    if (pick.value == 0)
        attribute_set_number(&op->attr, field_named(choice->zero_attribute), 1);
    else
        attribute_set_number(&op->attr, field_named(choice->attribute), pick.value);
    return true;
}

static bool is_heavy(const Op *op) {
    return op->kind == OP_GEMM || op->kind == OP_GEMM_SCALED ||
           (op->kind == OP_FOR && op->attr.pipelined);
}

static bool holds_heavy_work(const Region *region) {
    WALK (op, region) {
        if (is_heavy(op))
            return true;
    }
    return false;
}

// A fill or a final sum beside a product has other needs than the product, so it is left alone.
LocationList setting_apply(const TuneSetting *setting, Kernel *kernel) {
    LocationList places = {0};
    bool has_heavy_grid = setting->schedule.count > 0 && holds_heavy_work(kernel->body);
    WALK (op, kernel->body) {
        if (op->kind == OP_GRID && has_heavy_grid && !holds_heavy_work(op->regions[0]))
            continue;
        for (int i = 0; i < setting->schedule.count; i++)
            if (apply_pick(setting->schedule.items[i], op))
                PUSH(kernel->arena, &places, op->location);
    }
    return places;
}

void setting_erase(Kernel *kernel) {
    for (const ScheduleChoice *choice = choices; choice < choices + COUNT_OF(choices); choice++) {
        const char *names[] = {choice->attribute, choice->zero_attribute};
        for (int i = 0; i < COUNT_OF(names) && names[i]; i++) {
            const AttributeField *field = field_named(names[i]);
            WALK (op, kernel->body) {
                if (op->kind == choice->op)
                    attribute_set_number(&op->attr, field, 0);
            }
        }
    }
}
