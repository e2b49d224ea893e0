// An SSD's DetectionOutput, for normalised priors that all classes share. Only the boxes that compete are decoded.

#pragma once

#include <cfloat>
#include <cmath>
#include <vector>

#include "vectors.h"

struct Detector {
    Int priors, classes, background, top_k, keep_top_k;  // a negative limit is none
    Int center_size, has_variances, clips_before, clips_after;
    double score_threshold, overlap_threshold;
};

struct Detection {
    float score, box[4];
    int32_t prior, label;
};

static bool is_better(const Detection& a, const Detection& b) {
    return a.score != b.score ? a.score > b.score : a.prior != b.prior ? a.prior < b.prior : a.label < b.label;
}

static void keep_best(std::vector<Detection>& found, Int limit) {
    if (0 <= limit && limit < Int(found.size())) {
        std::nth_element(found.begin(), found.begin() + limit, found.end(), is_better);
        found.resize(limit);
    }
    std::sort(found.begin(), found.end(), is_better);
}

static void clip(float* box) {
    for (int i = 0; i < 4; i++) box[i] = std::clamp(box[i], 0.0f, 1.0f);
}

static void decode(const Detector& detector, const float* deltas, const float* priors, Detection& found) {
    const float* prior = priors + 4 * found.prior;
    float delta[4], *box = found.box;
    for (int i = 0; i < 4; i++) {
        delta[i] = deltas[4 * found.prior + i] * (detector.has_variances ? prior[4 * detector.priors + i] : 1);
        box[i] = prior[i] + delta[i];
    }
    for (int i = 0; detector.center_size && i < 2; i++) {
        const float size = prior[i + 2] - prior[i], centre = delta[i] * size + (prior[i] + size / 2);
        const float half = std::exp(delta[i + 2]) * size / 2;
        box[i] = centre - half, box[i + 2] = centre + half;
    }
    if (detector.clips_before) clip(box);
}

// Adds those of the sorted candidates that no better survivor overlaps by too much.
static void suppress(const std::vector<Detection>& candidates, float threshold, std::vector<Detection>& survivors) {
    const Int room = candidates.size();
    std::vector<float> kept(5 * room);
    float *left = kept.data(), *top = left + room, *right = top + room, *bottom = right + room, *areas = bottom + room;
    Int count = 0;
    for (const Detection& each : candidates) {
        const auto [x1, y1, x2, y2] = each.box;
        const float area = std::max((x2 - x1) * (y2 - y1), FLT_MIN);
        bool is_beaten = false;
        for (Int i = 0; i < count && !is_beaten; i += LANES) {
            const Int lanes = std::min<Int>(count - i, LANES);
            auto of = [&](const float* values) { return load<F32>(reinterpret_cast<const char*>(values + i), lanes); };
            const Vec width = at_most(of(right), all(each.box[2])) - at_least(of(left), all(each.box[0]));
            const Vec height = at_most(of(bottom), all(each.box[3])) - at_least(of(top), all(each.box[1]));
            const Vec shared = unfused(at_least(width, Vec{}) * at_least(height, Vec{}));
            is_beaten = total(up_to(lanes, shared / (of(areas) + area - shared) > threshold ? all(1) : Vec{})) > 0;
        }
        if (is_beaten) continue;
        left[count] = x1, top[count] = y1, right[count] = x2, bottom[count] = y2, areas[count++] = area;
        survivors.push_back(each);
    }
}

// Writes the rows of one image, and returns their number.
extern "C" int detect(const Detector& detector, const float* deltas, const float* scores, const float* priors, int image, float* rows) {
    std::vector<std::vector<Detection>> candidates(detector.classes);
    const float least = detector.score_threshold;
    for (int32_t prior = 0; prior < detector.priors; prior++)
        for (int32_t label = 0; label < detector.classes; label++, scores++)
            if (*scores > least && label != detector.background) candidates[label].push_back({*scores, {}, prior, label});
    std::vector<Detection> survivors;
    for (auto& of_class : candidates) {
        keep_best(of_class, detector.top_k);
        for (Detection& each : of_class) decode(detector, deltas, priors, each);
        suppress(of_class, detector.overlap_threshold, survivors);
    }
    keep_best(survivors, detector.keep_top_k);
    std::stable_sort(survivors.begin(), survivors.end(), [](auto& a, auto& b) { return a.label < b.label; });
    for (Detection& each : survivors) {
        if (detector.clips_after) clip(each.box);
        *rows++ = image, *rows++ = each.label, *rows++ = each.score;
        rows = std::copy_n(each.box, 4, rows);
    }
    return survivors.size();
}
