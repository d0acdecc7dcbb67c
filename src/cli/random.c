// Random inputs. Converting every element through the reference rules would be slow, so types of
// up to 16 bits draw from a table of converted values.
#include "cli/random.h"

#include <math.h>
#include <string.h>

enum { TABLE_BITS = 14, TABLE_SIZE = 1 << TABLE_BITS };
// A longer array repeats with this period in bytes: a prime times 24, which holds a whole number of
// elements of any type.
enum { PERIOD = 24 * 699053 };

// SplitMix64 (Steele, Lea and Flood, 2014).
static uint64_t next_random(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

Range random_default_range(Element element) {
    if (element == ELEMENT_BOOL)
        return (Range){0, 2};
    if (element == ELEMENT_E8M0)
        return (Range){0.25, 2};
    if (element_is_float(element))
        return element_bits(element) < 8 ? (Range){-6, 6} : (Range){-1, 1};
    double span = element_bits(element) == 4 ? 16 : 256;
    // Wide integers are mostly indices and lengths, for which a negative value tests little.
    if (element_bits(element) > 16 || !element_is_signed(element))
        return (Range){0, span};
    return (Range){-span / 2, span / 2};
}

// `fraction` lies in 0 .. 1.
static Scalar value_at(Range range, double fraction, Element element) {
    double value = range.low + fraction * (range.high - range.low);
    if (!element_is_float(element))
        value = fmin(floor(value), ceil(range.high) - 1);
    return scalar_from_double(value, element);
}

static double next_fraction(uint64_t *state) {
    return (double)(next_random(state) >> 11) * 0x1p-53;
}

static void fill_from_table(Array *array, Range range, uint64_t *state) {
    uint16_t table[TABLE_SIZE];
    for (int i = 0; i < TABLE_SIZE; i++)
        table[i] = (uint16_t)value_at(range, (i + 0.5) / TABLE_SIZE, array->element);
    int bits = element_bits(array->element);
    int64_t slots = (int64_t)array->bytes * 8 / bits;
    for (int64_t i = 0; i < slots; i++) {
        uint16_t value = table[next_random(state) >> (64 - TABLE_BITS)];
        if (bits == 16)
            ((uint16_t *)array->data)[i] = value;
        else if (bits == 8)
            ((uint8_t *)array->data)[i] = (uint8_t)value;
        else
            scalar_write(array->data, i, array->element, scalar_from_bits(value, array->element));
    }
}

static void fill(Array *array, Range range, uint64_t state) {
    Element element = array->element;
    bool outgrows_table = !element_is_float(element) && range.high - range.low > 256;
    if (element_bits(element) <= 16 && array->count > TABLE_SIZE && !outgrows_table) {
        fill_from_table(array, range, &state);
    } else if (element == ELEMENT_F32) {
        for (int64_t i = 0; i < array->count; i++)
            ((float *)array->data)[i] =
                (float)(range.low + next_fraction(&state) * (range.high - range.low));
    } else {
        int64_t slots = (int64_t)array->bytes * 8 / element_bits(element);
        for (int64_t i = 0; i < slots; i++)
            scalar_write(array->data, i, element, value_at(range, next_fraction(&state), element));
    }
}

void random_fill(Array *array, Range range, uint64_t seed, const char *name) {
    uint64_t state = seed;
    for (const char *letter = name; *letter; letter++)
        state = next_random(&state) ^ (unsigned char)*letter;
    Array first = *array;
    if (first.bytes > PERIOD) {
        first.bytes = PERIOD;
        first.count = 8L * PERIOD / element_bits(first.element);
    }
    fill(&first, range, state);
    for (size_t done = first.bytes; done < array->bytes; done += PERIOD)
        memcpy((char *)array->data + done, array->data,
               array->bytes - done < PERIOD ? array->bytes - done : PERIOD);
}
