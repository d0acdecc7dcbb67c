// The outline of a random program: its parameters, its host code and its grids.
#include "generator.h"

int draw(Generator *gen, int count) {
    return (int)(next_random(&gen->random) % (uint64_t)count);
}

int draw_between(Generator *gen, int low, int high) {
    return low + draw(gen, high - low + 1);
}

bool chance(Generator *gen, int percent) {
    return draw(gen, 100) < percent;
}

const char *fresh_name(Generator *gen, const char *prefix) {
    return FORMAT("%s_%d", prefix, gen->names++);
}

void add_line(Generator *gen, const char *format, ...) {
    text_format(&gen->body, "%*s", 4 * gen->indent, "");
    va_list arguments;
    va_start(arguments, format);
    text_vformat(&gen->body, format, arguments);
    va_end(arguments);
    text_add(&gen->body, "\n");
}

int elements_in(Shape shape) {
    int count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.extents[axis];
    return count;
}

bool same_extents(Shape a, Shape b) {
    for (int axis = 0; a.rank == b.rank && axis < a.rank; axis++)
        if (a.extents[axis] != b.extents[axis])
            return false;
    return a.rank == b.rank;
}

Shape shape_transposed(Shape shape) {
    Shape result = shape;
    result.extents[shape.rank - 1] = shape.extents[shape.rank - 2];
    result.extents[shape.rank - 2] = shape.extents[shape.rank - 1];
    return result;
}

const char *extents_listed(Generator *gen, Shape shape) {
    Text text = {.arena = gen->arena};
    for (int axis = 0; axis < shape.rank; axis++)
        text_format(&text, "%s%d", axis ? ", " : "", shape.extents[axis]);
    return text_string(&text);
}

// Extents come from a palette of three, so that the tiles of a grid often fit each other.
Shape any_shape(Generator *gen) {
    const int *palette = gen->palette;
    int extent = palette[draw(gen, 3)];
    int kind = draw(gen, 100);
    if (kind < 45)
        return MATRIX(palette[0], palette[1]);
    if (kind < 65)
        return MATRIX(extent, palette[2]);
    if (kind < 73)
        return MATRIX(palette[0], 1);
    if (kind < 88)
        return (Shape){1, {extent}};
    if (kind < 92)
        return (Shape){1, {ONE_OF(gen, int, 96, 128, 229, 256, 300, 512, 1000)}};
    int outer = draw_between(gen, 1, 3);
    if (kind < 98)
        return (Shape){3, {outer, ONE_OF(gen, int, 2, 4, 5, 8), extent}};
    return (Shape){4, {outer, 2, 3, extent}};
}

// Not e8m0, which cannot hold zero.
Element any_element(Generator *gen) {
    if (chance(gen, 70))
        return ONE_OF(gen, Element, ELEMENT_F32, ELEMENT_F32, ELEMENT_I32, ELEMENT_F16,
                      ELEMENT_BF16);
    return (Element)draw(gen, ELEMENT_E8M0);
}

static void choose_palette(Generator *gen) {
    int *palette = gen->palette;
    if (chance(gen, 6)) { // thin products
        palette[0] = ONE_OF(gen, int, 1, 2, 3, 4, 4, 8, 16, 17);
        palette[1] = ONE_OF(gen, int, 2, 5, 8, 8, 12, 16, 16, 24);
        palette[2] = ONE_OF(gen, int, 256, 256, 288, 384, 512, 512);
        return;
    }
    if (gen->aligned) {
        palette[0] = ONE_OF(gen, int, 64, 64, 64, 64, 64, 128, 128, 192);
        palette[1] =
            ONE_OF(gen, int, 8, 16, 16, 24, 32, 32, 32, 32, 40, 48, 64, 64, 64, 64, 96, 128);
        palette[2] = ONE_OF(gen, int, 16, 32, 32, 32, 48, 64, 64, 64, 128);
        if (chance(gen, 2))
            palette[1] = ONE_OF(gen, int, 176, 192, 256);
        if (palette[1] % 64 == 0 && chance(gen, 25))
            palette[0] = ONE_OF(gen, int, 8, 16, 16, 24, 32);
        if (palette[1] == 256 && chance(gen, 60))
            palette[0] = 128;
        else if (chance(gen, 6))
            palette[chance(gen, 50) ? 0 : 2] = ONE_OF(gen, int, 192, 256);
        return;
    }
    bool tidy = chance(gen, 35);
    for (int i = 0; i < 3; i++)
        palette[i] = tidy ? ONE_OF(gen, int, 8, 16, 16, 32, 32, 48, 64)
                          : ONE_OF(gen, int, 1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 32, 33, 40, 50);
}

static void grid_attributes(Generator *gen) {
    if (chance(gen, gen->aligned ? 20 : 55))
        add_line(gen, "[[threads(%d)]]",
                 gen->aligned ? ONE_OF(gen, int, 128, 128, 128, 256, 256, 384, 512, 96)
                              : ONE_OF(gen, int, 32, 32, 64, 64, 96, 128, 160, 256, 512, 1024));
    if (chance(gen, gen->aligned ? 15 : 10))
        add_line(gen, "[[cluster(2)]]");
    if (chance(gen, 15))
        add_line(gen, "[[persistent]]");
}

static const char *grid_axes(Generator *gen) {
    Text axes = {.arena = gen->arena};
    gen->block_axes = ONE_OF(gen, int, 1, 1, 2, 2, 2, 3);
    for (int axis = 0, blocks = 1; axis < gen->block_axes; axis++) {
        int most = gen->block_axes == 1 && chance(gen, 30) ? 9 : blocks > 3 ? 1 + (blocks < 20) : 3;
        Counter counter = {fresh_name(gen, "b"), 0};
        counter.count = draw_between(gen, 1, blocks <= 2 && chance(gen, 4) ? 19 : most);
        blocks *= counter.count;
        const char *extent = FORMAT("%d", counter.count);
        if (chance(gen, 60))
            extent = scalar_parameter(gen, ELEMENT_I64, chance(gen, 1) ? 0 : counter.count);
        text_format(&axes, "%s%s : %s", axis ? ", " : "", counter.name, extent);
        PUSH(gen->arena, &gen->counters, counter);
    }
    return text_string(&axes);
}

static void end_grid(Generator *gen, Scope scope) {
    close_block(gen, scope);
    for (int i = 0; i < gen->written.count; i++)
        PUSH(gen->arena, &gen->readable, gen->written.items[i]);
    gen->written.count = 0;
}

static void grid(Generator *gen, int fuel) {
    gen->fuel = fuel;
    gen->shared_bytes = 0;
    choose_palette(gen);
    grid_attributes(gen);
    Scope scope = begin_variables(gen);
    add_line(gen, "grid (%s) {", grid_axes(gen));
    gen->indent++;
    if (gen->host_counter.name)
        PUSH(gen->arena, &gen->counters, gen->host_counter);
    if (chance(gen, 20))
        declare_tensor_views(gen);
    if (gen->aligned) {
        some_statements(gen, 0, 1);
        product_statement(gen);
    }
    while (gen->fuel > 0)
        any_statement(gen);
    end_grid(gen, scope);
}

// One pass over some rows, or several: each reduces them, and works the totals back in.
static void row_passes(Generator *gen, const char *rows, Shape shape, Element element) {
    for (int passes = draw_between(gen, 1, 3); passes > 0; passes--) {
        int kind = draw(gen, 4);
        Scope scope = kind == 0   ? open_loop(gen, 30)
                      : kind == 1 ? open_branch(gen)
                                  : begin_variables(gen);
        const char *total = ONE_OF(gen, const char *, "sum", "sum", "max", "min", "argmax");
        const char *axis = ONE_OF(gen, const char *, ", 1", ", 1", ", 1", "", ", 0");
        Expr other = narrowed(gen, tensor_read(gen, element, shape), OPERAND_BOUND);
        add_line(gen, "%s = (i32)(%s+reduce_%s(%s%s)+%s)%%7;", rows, rows, total, rows, axis,
                 other.text);
        if (kind < 2)
            close_block(gen, scope);
        else
            end_variables(gen, scope);
    }
}

// Long rows in registers, which a cluster may share out.
static void row_grid(Generator *gen) {
    gen->fuel = gen->shared_bytes = 0;
    choose_palette(gen);
    int blocks = ONE_OF(gen, int, 2, 2, 4, 8);
    add_line(gen, "[[cluster(%d), threads(%d)]]", blocks, ONE_OF(gen, int, 32, 64, 96, 128));
    Scope scope = begin_variables(gen);
    add_line(gen, "grid (%s) {", grid_axes(gen));
    gen->indent++;
    Shape shape = MATRIX(ONE_OF(gen, int, 1, 1, 2, 3), 0);
    shape.extents[1] = ONE_OF(gen, int, 100, 512, 1000, 1024, 2048);
    Element element = ONE_OF(gen, Element, ELEMENT_F32, ELEMENT_I32, ELEMENT_I64, ELEMENT_BF16);
    const char *rows = fresh_name(gen, "rows");
    Expr first = narrowed(gen, tensor_read(gen, element, shape), OPERAND_BOUND);
    add_line(gen, "fragment %s %s[%s] = %s;", element_name(element), rows,
             extents_listed(gen, shape), first.text);
    row_passes(gen, rows, shape, element);
    add_line(gen, "%s = %s;", tensor_output(gen, element, shape, 7), rows);
    end_grid(gen, scope);
}

static void host_statement(Generator *gen, int fuel) {
    int kind = draw(gen, 100);
    gen->host_counter = (Counter){kind < 6 || kind >= 90 ? fresh_name(gen, "h") : NULL, 2};
    if (kind >= 90)
        add_line(gen, "int %s = %s*3%%2;", gen->host_counter.name,
                 scalar_parameter(gen, ELEMENT_I32, kind));
    if (kind >= 10 && !gen->aligned && chance(gen, 20)) {
        row_grid(gen);
        return;
    }
    if (kind >= 10) {
        grid(gen, fuel);
        return;
    }
    const char *count = scalar_parameter(gen, ELEMENT_I64, draw_between(gen, 1, 2));
    if (kind < 6)
        add_line(gen, "for (%s : %s) {", gen->host_counter.name, count);
    else
        add_line(gen, "if (%s > %d) {", count, kind == 9);
    gen->indent++;
    gen->trips = 2;
    grid(gen, fuel);
    gen->trips = 1;
    gen->indent--;
    add_line(gen, "}");
}

static const char functions[] = "auto doubled(auto x) { return x + x; }\n"
                                "f32 ramp(f32 x) { if (x < 0) return 0; return x; }\n"
                                "void put(view to, auto x) { to = x; }\n";

const char *generate_case(Arena *arena, uint64_t seed, bool as_engine) {
    Generator generator = {.arena = arena, .random = seed, .indent = 1, .trips = 1};
    Generator *gen = &generator;
    gen->random = next_random(&gen->random);
    gen->parameters = gen->host = gen->body = (Text){.arena = arena};
    gen->fast_math = chance(gen, 20);
    bool aligned = chance(gen, 68);
    int grids =
        as_engine ? draw_between(gen, 2, 4) : ONE_OF(gen, int, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3);
    int aligned_grid = aligned ? draw(gen, grids) : -1;
    for (int i = 0; i < grids; i++) {
        gen->aligned = i == aligned_grid;
        gen->is_last_grid = i == grids - 1;
        int most = (gen->aligned || grids > 1 ? 3 : 7) * (chance(gen, 20) ? 2 : 1);
        host_statement(gen, draw_between(gen, gen->aligned ? 0 : 2, most));
    }
    return FORMAT("// tilec random case, format 1\n%s%s%skernel k(\n%s    int zero //: value=0\n"
                  ") {\n%s%s}\n",
                  functions, gen->fast_math ? "[[fast_math]]\n" : "",
                  as_engine ? "[[engine]]\n" : "", text_string(&gen->parameters),
                  text_string(&gen->host), text_string(&gen->body));
}
