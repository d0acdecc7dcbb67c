// Weaves an asynchronous product's instructions into the shared stores that follow it.
//
// The tensor cores' queue is short, so a warp that issues a whole product is held until most of it
// has run. Issued one step of K at a time, it runs under the work of filling the next operands.
#include "passes/lower/products.h"

struct Weave {
    IssueStep issue;
    const void *product;
    const Op *last; // of the stores
    int64_t steps, issued;
    int64_t work, done; // registers to store
};

static bool is_plain_store(const Op *op) {
    const Layout *layout = op->kind == OP_STORE ? op->args[1]->layout : NULL;
    return layout && op->args[0]->type.space == SPACE_SHARED && !layout_has_copies(layout) &&
           !layout_has_padding(layout, op->args[1]->type);
}

static void issue_through(Lowering *self, int64_t step) {
    Weave *weave = self->weave;
    for (; weave->issued <= step; weave->issued++)
        weave->issue(self, weave->product, weave->issued);
    if (weave->issued < weave->steps)
        return;
    lane_do(self, INTRINSIC_WGMMA_COMMIT);
    self->weave = NULL;
}

void issue_product(Lowering *self, const Op *op, int64_t steps, IssueStep issue,
                   const void *product) {
    Weave *weave = self->weave = NEW(self->grid->arena, Weave);
    *weave = (Weave){issue, product, .steps = steps};
    for (const Op *next = op->next; op->args[0]->type.kind == KIND_VIEW; next = next->next) {
        if (is_plain_store(next)) {
            weave->last = next;
            weave->work += layout_registers(next->args[1]->layout);
        } else if (next->kind != OP_PASS_TURN && next->kind != OP_ALLOC &&
                   (next->region_count > 0 || next->kind == OP_YIELD || next->kind == OP_MMA ||
                    op_own_effects(next) != PURE)) {
            break;
        }
    }
    if (weave->last && steps > 1)
        CHOSE(self->grid, op, "issued in %lld steps, between the stores that follow",
              (long long)steps);
    issue_through(self, weave->last ? 0 : steps - 1);
}

int64_t weave_allows(const Lowering *self, int64_t count, int64_t unit) {
    const Weave *weave = self->weave;
    if (!weave)
        return count;
    int64_t due = divide_up(weave->work * weave->issued, weave->steps);
    return min_int(count, round_up(max_int(due - weave->done, 1), unit));
}

void weave_after(Lowering *self, int64_t stored) {
    Weave *weave = self->weave;
    if (!weave)
        return;
    weave->done += stored;
    issue_through(self, min_int(weave->done * weave->steps / weave->work, weave->steps - 1));
}

void end_weave(Lowering *self, const Op *store) {
    if (self->weave && self->weave->last == store)
        issue_through(self, self->weave->steps - 1);
}
