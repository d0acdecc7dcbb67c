// Compares an operator's results on a device with its reference's in the interpreter.
#include "cli/comparison.h"
#include "cli/ops/case.h"

// Element operations for each grid of a sampled reference: about two seconds of the interpreter.
static const int64_t INTERPRETER_BUDGET = 600000000;

static bool choose_tolerance(Case *self, Tolerance *tolerance) {
    const Operator *op = self->op;
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(self->given, "tolerance");
    value = value ? value : operator_field(&op->manifest, "tolerance");
    if (cJSON_IsObject(value)) {
        const char *type = op->types.count ? element_name(self->instance->key.types[0]) : "";
        value = cJSON_GetObjectItemCaseSensitive(value, type);
        if (!value)
            return session_fail(self->session, "program", "'tolerance' of %s has no entry '%s'",
                                op->manifest.path, type);
    }
    *tolerance =
        (Tolerance){value->valuedouble, cJSON_IsTrue(operator_field(&op->manifest, "rounds"))};
    cJSON_AddNumberToObject(self->session->result, "tolerance", tolerance->relative);
    return true;
}

static bool compare(Case *self, const Array *expected, uint8_t *const *settled,
                    Tolerance tolerance) {
    Session *session = self->session;
    Arena *arena = session->arena;
    int64_t compared = 0;
    double largest_error = 0;
    for (int i = 0; i < self->call.count; i++) {
        if (!settled[i])
            continue;
        const Slot *slot = &self->call.slots[i];
        Element element = slot->host.element;
        Comparison found =
            compare_arrays(&slot->host, &(Reference){expected[i], settled[i]}, tolerance);
        if (found.wrong > 0)
            return session_fail(
                session, "mismatch", "%s%s is %s, and the reference has %s; %lld of %lld are wrong",
                slot->parameter->name, array_position_text(arena, &slot->host, found.first_wrong),
                scalar_text(arena, found.got, element), scalar_text(arena, found.expected, element),
                (long long)found.wrong, (long long)found.compared);
        compared += found.compared;
        largest_error = found.largest_error > largest_error ? found.largest_error : largest_error;
    }
    cJSON_AddNumberToObject(session->result, "compared", (double)compared);
    cJSON_AddNumberToObject(session->result, "largest_error", largest_error);
    return compared > 0 ||
           session_fail(session, "mismatch", "the reference settles no element, or only NaN");
}

bool case_check(Case *self, bool whole) {
    if (!case_change_inputs(self, "refine"))
        return false;
    Arena *arena = self->session->arena;
    Call *call = &self->call;
    Array *got = NEW_ARRAY(arena, Array, call->count);
    Array *expected = NEW_ARRAY(arena, Array, call->count);
    uint8_t **settled = NEW_ARRAY(arena, uint8_t *, call->count);
    for (int i = 0; i < call->count; i++) {
        Slot *slot = &call->slots[i];
        if (slot->parameter->kind == TILEC_PARAMETER_OUT)
            array_poison(&slot->host);
        got[i] = slot->host;
        expected[i] = slot_is_written(slot) ? array_clone(arena, &slot->host) : slot->host;
        if (slot_is_written(slot) && !case_omits(self, i))
            settled[i] = NEW_ARRAY(arena, uint8_t, slot->host.count);
    }
    // Normalizing may move any element anywhere, so it needs them all.
    whole |= operator_field(&self->op->manifest, "normalize") != NULL;
    Tolerance tolerance = {0};
    return choose_tolerance(self, &tolerance) && call_upload(call) &&
           case_interpret(self, "reference", expected, settled, whole ? 0 : INTERPRETER_BUDGET) &&
           call_run(call) && case_interpret(self, "normalize", expected, NULL, 0) &&
           case_interpret(self, "normalize", got, NULL, 0) &&
           compare(self, expected, settled, tolerance);
}
