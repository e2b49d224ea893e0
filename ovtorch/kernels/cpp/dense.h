// Convolutions, linear layers and other matrix products.

#pragma once

#include "products.h"
#include "windows.h"

struct Dense {
    Window window;
    Tiling tiling;
    Epilogue epilogue;
    const Vec* weights;  // [group, panel, run, word, vectors]
    const float* start;  // of the sums, for each channel: the bias or, in int32, what takes out the input's zero point
    Int words;           // in a run
    Int group_bytes;     // of one group's inputs in a pixel
};

extern "C" void dense(const Dense& layer, Context& context) {
    const Runs runs(layer.window, layer.tiling.most_rows);
    const Int count = layer.window.runs(), vectors = layer.tiling.vectors;
    layer.tiling.run(
        context, [&](Sums& sums) { runs.find(layer.window, context, sums.first_row, sums.rows); },
        [&](Sums& sums, Int group, Int panel) {
            const Vec* weights = layer.weights + panel * count * layer.words * vectors;
            for (Int row = 0; panel == 0 && layer.words < 64 && row < sums.rows; row++)  // too few products to hide the loads
                for (Int at = 0; at < 4 * layer.words; at += 64) runs.prefetch(layer.window, row, at);
            const Vec* start = reinterpret_cast<const Vec*>(layer.start + sums.first_channel);
            const Slice whole{runs.at, runs.stride, count, group * layer.group_bytes, layer.words, weights, vectors, start};
            multiply(layer.window.x.type, whole, sums.rows, sums.channels, sums.at);
            finish(layer.epilogue, context, sums);
        });
}

// Each `rows` rows of `x` times a matrix of their own. All are f32, and the matrices' rows are whole vectors.
struct Batched {
    Operand x, matrices;
    Tiling tiling;
    Epilogue epilogue;
    Int rows, depth;
};

extern "C" void batched(const Batched& layer, Context& context) {
    const Vec* matrices = reinterpret_cast<const Vec*>(context.at(layer.matrices));
    const Int vectors = layer.matrices.stride / sizeof(Vec);
    const SumRow zeros{};
    const char* table[BLOCK];
    layer.tiling.run(
        context,
        [&](Sums& sums) {
            for (Int row = 0; row < sums.rows; row++) table[row] = context.at(layer.x) + (sums.first_row + row) * layer.x.stride;
        },
        [&](Sums& sums, Int, Int) {
            for (Int row = 0, count; row < sums.rows; row += count) {
                const Int item = (sums.first_row + row) / layer.rows;
                const Vec* panel = matrices + item * layer.depth * vectors + sums.first_channel / LANES;
                count = std::min(sums.rows, (item + 1) * layer.rows - sums.first_row) - row;
                multiply(F32, {table + row, 0, 1, 0, layer.depth, panel, vectors, zeros}, count, sums.channels, sums.at + row);
            }
            finish(layer.epilogue, context, sums);
        });
}

// A 3x3 convolution by Winograd's F(2x2, 3x3), with 16 products for 4 pixels in place of 36. The window and the tiling
// are those of the 4x4 patches, and the weights are [panel, 16, input, vectors].
struct Winograd {
    Dense patches;
    Int height, width;  // of the output
};

// For each of the 16 places in a patch, a matrix of `rows` by `stride` vectors.
static void transform_inputs(const Runs& runs, Int rows, Int channels, Vec* to, Int stride, Int matrix) {
    for (Int row = 0; row < rows; row++)
        for (Int at = 0; at < channels; at += LANES) {
            const Int count = std::min<Int>(channels - at, LANES);
            Vec t[4][4], *out = to + row * stride + at / LANES;
            UNROLL for (int i = 0; i < 4; i++) {
                Vec d[4];
                UNROLL for (int j = 0; j < 4; j++) d[j] = load<F32>(runs.at[(4 * i + j) * runs.stride + row] + 4 * at, count);
                t[i][0] = d[0] - d[2], t[i][1] = d[1] + d[2], t[i][2] = d[2] - d[1], t[i][3] = d[1] - d[3];
            }
            UNROLL for (int j = 0; j < 4; j++) {
                out[j * matrix] = t[0][j] - t[2][j], out[(4 + j) * matrix] = t[1][j] + t[2][j];
                out[(8 + j) * matrix] = t[2][j] - t[1][j], out[(12 + j) * matrix] = t[1][j] - t[3][j];
            }
        }
}

static void transform_outputs(const Winograd& layer, Context& context, const Sums& block, const SumRow* products, Int matrix) {
    const Int across = layer.patches.window.w.output, down = layer.patches.window.h.output;
    Sums lines[2];
    for (Int row = 0; row < block.rows;) {
        const Int line = (block.first_row + row) / across, column = (block.first_row + row) % across;
        const Int count = std::min({block.rows - row, across - column, Int(BLOCK / 2)}), top = line % down * 2;
        for (Int r = 0; r < count; r++)
            for (Int v = 0; v * LANES < block.channels; v++) {
                const Vec bias = read<Vec>(layer.patches.start + block.first_channel + v * LANES);
                Vec t[4][2];
                UNROLL for (int i = 0; i < 4; i++) {
                    auto m = [&](int j) { return products[(4 * i + j) * matrix + row + r][v]; };
                    t[i][0] = m(0) + m(1) + m(2), t[i][1] = m(1) - m(2) - m(3);
                }
                UNROLL for (int j = 0; j < 2; j++) {
                    lines[0].at[2 * r + j][v] = t[0][j] + t[1][j] + t[2][j] + bias;
                    lines[1].at[2 * r + j][v] = t[1][j] - t[2][j] - t[3][j] + bias;
                }
            }
        for (Int i = 0; i < 2 && top + i < layer.height; i++) {
            lines[i].first_row = (line / down * layer.height + top + i) * layer.width + 2 * column;
            lines[i].rows = std::min(2 * count, layer.width - 2 * column);
            lines[i].first_channel = block.first_channel, lines[i].channels = block.channels;
            finish(layer.patches.epilogue, context, lines[i]);
        }
        row += count;
    }
}

extern "C" void winograd(const Winograd& layer, Context& context) {
    const Dense& patches = layer.patches;
    // Odd strides keep the 16 matrices out of each other's cache sets.
    const Int rows = patches.tiling.most_rows | 1, stride = ceil_div(patches.words, LANES) | 1;
    const Int vectors = patches.tiling.vectors;
    const Runs runs(patches.window, rows);
    Vec* inputs = scratch<Vec>(16 * rows * stride);
    SumRow* products = scratch<SumRow>(16 * rows);
    const char* table[BLOCK + 1];
    for (Int row = 0; row < rows; row++) table[row] = reinterpret_cast<char*>(inputs + row * stride);
    const SumRow zeros{};
    patches.tiling.run(
        context,
        [&](Sums& block) {
            runs.find(patches.window, context, block.first_row, block.rows);
            transform_inputs(runs, block.rows, patches.words, inputs, stride, rows * stride);
        },
        [&](Sums& block, Int, Int panel) {
            for (Int place = 0; place < 16; place++) {
                const Vec* weights = patches.weights + (panel * 16 + place) * patches.words * vectors;
                const Slice whole{table, 0, 1, Int(place * rows * stride * sizeof(Vec)), patches.words, weights, vectors, zeros};
                multiply(F32, whole, block.rows, block.channels, products + place * rows);
            }
            transform_outputs(layer, context, block, products, rows);
        });
}
