// Windows that keep each channel apart: depthwise convolutions, pools and resizing.

#pragma once

#include "products.h"
#include "windows.h"

enum Fold : Int { WEIGH, MAXIMUM, SUM, MEAN_INSIDE, WEIGH_CODES };  // MEAN_INSIDE leaves padding out of the count

struct Channelwise {
    Window window;
    Tiling tiling;
    Epilogue epilogue;
    Fold fold;
    const Vec* weights;  // [panel, tap, vectors]
    const float* start;
};

// Up to two vectors of channels, the last of which has `count` lanes.
template <Type T, Fold FOLD, int V>
static void slide(const Channelwise& layer, const Runs& runs, const Vec* weights, Int first, Int count, Sums& sums) {
    const Int taps = layer.window.runs(), channel = sums.first_channel + first * LANES, vectors = layer.tiling.vectors;
    for (Int row = 0; row < sums.rows; row += 4) {
        Vec sum[4][V];
        UNROLL for (int i = 0; i < 4 * V; i++) sum[i / V][i % V] = read<Vec>(layer.start + channel + i % V * LANES);
        UNROLL for (int i = 0; i < 4 * V; i++) runs.prefetch(layer.window, row + i / V, (channel + i % V * LANES) * T);
        for (Int tap = 0; tap < taps; tap++)
            UNROLL for (int i = 0; i < 4 * V; i++) {
                const int r = i / V, v = i % V;
                const Vec x = load<T>(runs.at[tap * runs.stride + row + r] + (channel + v * LANES) * T, v + 1 < V ? LANES : count);
                if constexpr (FOLD == WEIGH) sum[r][v] += x * weights[tap * vectors + first + v];
                if constexpr (FOLD == MAXIMUM) sum[r][v] = x != x ? x : at_least(sum[r][v], x);
                if constexpr (FOLD == SUM) sum[r][v] += x;
            }
        UNROLL for (int i = 0; i < 4 * V; i++) sums.at[row + i / V][first + i % V] = sum[i / V][i % V];
    }
}

template <Fold FOLD>
static void slide(const Channelwise& layer, const Runs& runs, const Vec* weights, Sums& sums) {
    with_type(layer.window.x.type, [&](auto T) {
        for (Int first = 0, left = sums.channels; left > 0; first += 2, left -= 2 * LANES)
            if (left > LANES) slide<T, FOLD, 2>(layer, runs, weights, first, std::min<Int>(left - LANES, LANES), sums);
            else slide<T, FOLD, 1>(layer, runs, weights, first, left, sums);
    });
}

#if defined(HAS_AVX512) && defined(HAS_VNNI)
extern "C" int weighs_codes() { return true; }

// One load has the codes of a whole panel. Weight vector `v` is zero but for byte `v` of each word, so it sums the
// channels v, v + 4, v + 8 and so on.
static void slide_codes(const Channelwise& layer, const Runs& runs, const Vec* weights, Sums& sums) {
    const Int taps = layer.window.runs(), channel = sums.first_channel;
    for (Int row = 0; row < sums.rows; row += 4) {
        Words sum[4][4] = {};
        UNROLL for (int r = 0; r < 4; r++) runs.prefetch(layer.window, row + r, channel);
        for (Int tap = 0; tap < taps; tap++)
            UNROLL for (int r = 0; r < 4; r++) {
                const Words codes = read<Words>(runs.at[tap * runs.stride + row + r] + channel);
                UNROLL for (int v = 0; v < 4; v++) sum[r][v] = add_products(sum[r][v], codes, weights[4 * tap + v]);
            }
        UNROLL for (int r = 0; r < 4; r++)
            UNROLL for (int v = 0; v < 4; v++) {
                const Words in_order = zip(zip(sum[r][0], sum[r][2], v / 2), zip(sum[r][1], sum[r][3], v / 2), v % 2);
                sums.at[row + r][v] = Vec(in_order + read<Words>(layer.start + channel + v * LANES));
            }
    }
}
#else
extern "C" int weighs_codes() { return false; }
static void slide_codes(const Channelwise&, const Runs&, const Vec*, Sums&) { __builtin_trap(); }
#endif

extern "C" void channelwise(const Channelwise& layer, Context& context) {
    const Runs runs(layer.window, layer.tiling.most_rows);
    const Int taps = layer.window.runs();
    layer.tiling.run(
        context, [&](Sums& sums) { runs.find(layer.window, context, sums.first_row, sums.rows); },
        [&](Sums& sums, Int, Int panel) {
            if (layer.fold == WEIGH) slide<WEIGH>(layer, runs, layer.weights + panel * taps * layer.tiling.vectors, sums);
            else if (layer.fold == WEIGH_CODES) slide_codes(layer, runs, layer.weights + panel * taps * 4, sums);
            else if (layer.fold == MAXIMUM) slide<MAXIMUM>(layer, runs, nullptr, sums);
            else slide<SUM>(layer, runs, nullptr, sums);
            for (Int row = 0; layer.fold == MEAN_INSIDE && row < sums.rows; row++) {
                Int inside = 0;
                for (Int tap = 0; tap < taps; tap++) inside += runs.at[tap * runs.stride + row] != layer.window.padding;
                for (Int v = 0; v * LANES < sums.channels; v++) sums.at[row][v] *= 1.0f / std::max<Int>(inside, 1);
            }
            finish(layer.epilogue, context, sums);
        });
}

// For each output position, the inputs that make it.
struct Sampling {
    Int input, output, taps;
    const Int* indices;  // [output, taps]
    const float* weights;
};

struct Resize {
    Operand x;
    Tiling tiling;
    Epilogue epilogue;
    Sampling h, w;
};

// TAPS is the number of taps on both axes, or 0 for any.
template <Type T, int TAPS>
static void sample(const Resize& layer, const char* image, Sums& sums) {
    const Sampling h = layer.h, w = layer.w;
    const Int pixel = layer.x.stride, down = TAPS ? TAPS : h.taps, across = TAPS ? TAPS : w.taps;
    const Int rows = sums.rows, channels = sums.channels;
    Int column = sums.first_row % w.output, y = sums.first_row / w.output % h.output;
    image += sums.first_row / w.output / h.output * h.input * w.input * pixel + sums.first_channel * T;
    for (Int row = 0; row < rows; row++) {
        for (Int at = 0; at < channels; at += LANES) {
            Vec sum{};
            for (Int i = y * down; i < (y + 1) * down; i++) {
                const char* line = image + h.indices[i] * w.input * pixel + at * T;
                Vec part{};
                for (Int j = column * across; j < (column + 1) * across; j++)
                    part += w.weights[j] * load<T>(line + w.indices[j] * pixel, std::min<Int>(channels - at, LANES));
                sum += h.weights[i] * part;
            }
            sums.at[row][at / LANES] = sum;
        }
        if (++column < w.output) continue;
        column = 0;
        if (++y == h.output) y = 0, image += h.input * w.input * pixel;
    }
}

extern "C" void resize(const Resize& layer, Context& context) {
    const Int taps = layer.h.taps == layer.w.taps ? layer.h.taps : 0;
    layer.tiling.run(context, [](Sums&) {}, [&](Sums& sums, Int, Int) {
        with_type(layer.x.type, [&](auto T) {
            (taps == 1 ? sample<T, 1> : taps == 2 ? sample<T, 2> : sample<T, 0>)(layer, context.at(layer.x), sums);
        });
        finish(layer.epilogue, context, sums);
    });
}
