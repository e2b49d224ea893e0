// What every kernel ends with: the elementwise stages behind it, in registers, and the store.

#pragma once

#include "activations.h"
#include "steps.h"

constexpr int BLOCK = 96;  // rows whose sums stay in the first cache

// Kernels touch each tensor in bursts, which the CPU's own prefetcher doesn't get ahead of.
static INLINE void prefetch_next_block(const char* row, Int stride) { __builtin_prefetch(row + BLOCK * stride, 0, 2); }

enum Op : Int {
    ADD, SUB, SUB_FROM, MUL, DIV, CLAMP_MIN, CLAMP_MAX, PRELU, ELU,
    ROUND, SQUARE, HARDSWISH, SIGMOID, SILU, TANH, GELU, GELU_TANH, MISH, SAVE,
};

enum Source : Int { CONSTANT, OTHER, SAVED };

struct Constant {
    const float* values;
    Int step;  // 0 if all channels have the same
    INLINE Vec at(Int channel) const { return read<Vec>(values + channel * step); }
};

struct Stage {
    Op op;
    Source source;
    Constant constant, low;  // if `other` holds codes, these are their step and their lowest value
    Operand other;
};

// The commonest first and last stages have places of their own, which spares their dispatch.
struct Epilogue {
    Int from_integers;     // the sums are int32
    Constant scale, bias;  // if they have values, the stages start from `sum * scale + bias`
    const Stage* stages;
    Int count, reports_nan;
    Constant to_levels, first_level;  // if `y` holds codes, they are `value * to_levels - first_level`
    Operand y;
};

// A block of one panel's sums, and where it belongs in the output.
struct Sums {
    Vec at[BLOCK][VECTORS];
    Int first_row, rows, first_channel, channels;
};

template <int N>
static INLINE void fetch(const Stage& stage, const Context& context, Int row, Int channel, Int count, Vec* values) {
    const Operand& x = stage.other;
    const char *from = context.at(x) + channel * x.type, *places[N];
    if (x.repeat == 1) UNROLL for (int r = 0; r < N; r++) places[r] = from + (row + r) * x.stride;
    else
        for (Int r = 0, pixel = row / x.repeat, used = row % x.repeat; r < N; r++) {
            places[r] = from + pixel * x.stride;
            if (++used == x.repeat) used = 0, pixel++;
        }
    with_type(x.type, [&](auto T) INLINED {
        UNROLL for (int r = 0; r < N; r++) {
            prefetch_next_block(places[r], x.stride);
            values[r] = load<T>(places[r], count);
            if constexpr (T == U8) values[r] = values[r] * stage.constant.at(channel) + stage.low.at(channel);
        }
    });
}

// One vector of channels in N rows.
template <int N>
static INLINE void finish(const Epilogue& epilogue, Context& context, const Vec* sums, Int row, Int channel, Int count) {
    Vec x[N], saved[N], fetched[N];
    UNROLL for (int r = 0; r < N; r++) x[r] = sums[r * VECTORS];
    if (epilogue.from_integers) UNROLL for (int r = 0; r < N; r++) x[r] = as_floats(Words(x[r]));
    if (epilogue.scale.values) {
        const Vec scale = epilogue.scale.at(channel), bias = epilogue.bias.at(channel);
        UNROLL for (int r = 0; r < N; r++) x[r] = x[r] * scale + bias;
    }
    for (const Stage *stage = epilogue.stages, *end = stage + epilogue.count; stage < end; stage++) {
        if (stage->source == OTHER) fetch<N>(*stage, context, row, channel, count, fetched);
#define MAP(result)                      \
    UNROLL for (int r = 0; r < N; r++) { \
        const Vec a = x[r];              \
        x[r] = result;                   \
    }                                    \
    break
#define WITH_CONSTANT(result)                      \
    {                                              \
        const Vec b = stage->constant.at(channel); \
        MAP(result);                               \
    }
#define ZIP(result)                                              \
    if (stage->source == CONSTANT) WITH_CONSTANT(result);        \
    UNROLL for (int r = 0; r < N; r++) {                         \
        const Vec a = x[r];                                      \
        const Vec b = (stage->source == OTHER ? fetched : saved)[r]; \
        x[r] = result;                                           \
    }                                                            \
    break
        switch (stage->op) {
            case ADD: ZIP(a + b);
            case SUB: ZIP(a - b);
            case SUB_FROM: ZIP(b - a);
            case MUL: ZIP(a * b);
            case DIV: ZIP(a / b);
            case CLAMP_MIN: WITH_CONSTANT(at_least(a, b));
            case CLAMP_MAX: WITH_CONSTANT(at_most(a, b));
            case PRELU: WITH_CONSTANT(a > 0 ? a : a * b);
            case ELU: WITH_CONSTANT(elu(a, b));
            case ROUND: MAP(rounded(a));
            case SQUARE: MAP(a * a);
            case HARDSWISH: MAP(hardswish(a));
            case SIGMOID: MAP(sigmoid(a));
            case SILU: MAP(silu(a));
            case TANH: MAP(tanh(a));
            case GELU: MAP(gelu(a));
            case GELU_TANH: MAP(gelu_tanh(a));
            case MISH: MAP(mish(a));
            case SAVE: MAP(saved[r] = a);
            default: __builtin_unreachable();
        }
#undef ZIP
#undef WITH_CONSTANT
#undef MAP
    }
    if (epilogue.reports_nan) {
        Vec parts[4] = {};
        UNROLL for (int r = 0; r < N; r++) parts[r % 4] = r < 4 ? x[r] : parts[r % 4] + x[r];
        if (has_nan((parts[0] + parts[1]) + (parts[2] + parts[3]), count)) context.saw_nan = true;
    }
    const Int stride = epilogue.y.stride;
    char* to = context.at(epilogue.y) + row * stride + channel * epilogue.y.type;
    with_type(epilogue.y.type, [&](auto T) INLINED {
        if constexpr (T == U8) {
            const Vec scale = epilogue.to_levels.at(channel), first = epilogue.first_level.at(channel);
            UNROLL for (int r = 0; r < N; r++) x[r] = unfused(x[r] * scale) - first;
        }
        UNROLL for (int r = 0; r < N; r++) prefetch_next_block(to + r * stride, stride);
        if (count == LANES) UNROLL for (int r = 0; r < N; r++) store<T>(to + r * stride, x[r]);
        else UNROLL for (int r = 0; r < N; r++) store<T>(to + r * stride, x[r], count);
    });
}

static __attribute__((noinline)) void finish(const Epilogue& epilogue, Context& context, const Sums& sums) {
    Int row = 0;
    auto in_groups_of = [&](auto N) INLINED {
        for (; row + N <= sums.rows; row += N)
            for (Int at = 0; at < sums.channels; at += LANES)
                finish<N>(epilogue, context, &sums.at[row][at / LANES], sums.first_row + row, sums.first_channel + at,
                          std::min<Int>(sums.channels - at, LANES));
    };
    in_groups_of(std::integral_constant<int, 8>());
    in_groups_of(std::integral_constant<int, 2>());
    in_groups_of(std::integral_constant<int, 1>());
}

// An output as blocks of rows times panels of channels. Each pair of them is a task.
struct Tiling {
    Int rows, groups, channels;  // the channels are those of one group
    Int vectors;                 // in a panel
    Int most_rows, unit;         // a block has at most so many rows, and a multiple of the unit
    Int by_panel;                // threads share out the panels first, so that each reads a part of the weights

    // Calls `prepare(sums)` when a new block begins, and `compute(sums, group, panel)` for each task.
    template <class Prepare, class Compute>
    INLINE void run(Context& context, Prepare prepare, Compute compute) const {
        const Int width = vectors * LANES, panels = ceil_div(channels, width), columns = groups * panels;
        const Int units = ceil_div(rows, unit), threads = context.threads;
        Int blocks = ceil_div(units, most_rows / unit), prepared = -1;
        if (blocks * columns % threads && (!by_panel || blocks * columns < 8 * threads))
            blocks = std::min(ceil_div(blocks, threads) * threads, units);
        Sums sums;
        context.share(blocks * columns, [&](Int task) INLINED {
            const Int block = by_panel ? task % blocks : task / columns;
            const Int column = by_panel ? task / blocks : task - block * columns;
            const Int group = groups == 1 ? 0 : column / panels, offset = (column - group * panels) * width;
            if (block != prepared) {
                sums.first_row = units * block / blocks * unit;
                sums.rows = std::min(units * (block + 1) / blocks * unit, rows) - sums.first_row;
                prepare(sums);
                prepared = block;
            }
            sums.first_channel = group * channels + offset;
            sums.channels = std::min(channels - offset, width);
            compute(sums, group, column);
        });
    }
};

// Sets each vector of a block to `value(row, channel, count)`.
template <class Value>
static INLINE void fill(Sums& sums, Value value) {
    const Int rows = sums.rows, first_channel = sums.first_channel, channels = sums.channels;
    for (Int row = 0; row < rows; row++)
        for (Int at = 0; at < channels; at += LANES)
            sums.at[row][at / LANES] = value(row, first_channel + at, std::min<Int>(channels - at, LANES));
}

struct Pointwise {
    Operand x;
    Tiling tiling;
    Epilogue epilogue;
};

extern "C" void pointwise(const Pointwise& layer, Context& context) {
    layer.tiling.run(context, [](Sums&) {}, [&](Sums& sums, Int, Int) {
        const Int stride = layer.x.stride;
        const char* x = context.at(layer.x) + sums.first_row * stride;
        with_type(layer.x.type, [&](auto T) INLINED {
            fill(sums, [&](Int row, Int channel, Int count) {
                prefetch_next_block(x + row * stride + channel * T, stride);
                return load<T>(x + row * stride + channel * T, count);
            });
        });
        finish(layer.epilogue, context, sums);
    });
}
