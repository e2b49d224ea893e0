// Activations to within a few units of f32's last place. Each keeps a NaN.

#pragma once

#include "vectors.h"

// e^x as `scale * (1 + rest)`. The scale is 0 below -87.7 and infinite above 88.4.
struct Power {
    Vec scale, rest;

    INLINE explicit Power(Vec x) {
        x = at_most(at_least(x, all(-88)), all(89));
        const Vec shifted = x * 1.44269504f + (ROUNDER + 127), n = shifted - (ROUNDER + 127);
        const Vec r = (x - n * 0.693359375f) + n * 2.12194440e-4f;  // ln 2 in two parts
        scale = Vec(Bits(shifted) << 23);
        rest = r * (1 + r * (0.49999994f + r * (0.16666521f + r * (0.04166839f + r * (0.00836871f + r * 0.00138146f)))));
    }
};

static INLINE Vec exponential(Vec x) {
    const Power power(x);
    return power.scale * (1 + power.rest);
}

static INLINE Vec exponential_minus_one(Vec x) {
    const Power power(at_most(x, all(40)));
    return power.scale * power.rest + (power.scale - 1);
}

static INLINE Vec sigmoid(Vec x) { return 1 / (1 + exponential(-x)); }
static INLINE Vec silu(Vec x) { return x / (1 + exponential(-x)); }
static INLINE Vec hardswish(Vec x) { return x * at_most(at_least(x + 3, Vec{}), all(6)) * (1.0f / 6); }
static INLINE Vec elu(Vec x, Vec alpha) { return x > 0 ? x : alpha * exponential_minus_one(x); }
static INLINE Vec gelu_tanh(Vec x) { return x / (1 + exponential(x * (-1.59576912f - 0.0713548163f * x * x))); }

static INLINE Vec tanh(Vec x) {
    const Vec e = exponential_minus_one(x + x);
    return e / (e + 2);
}

static INLINE Vec mish(Vec x) {
    const Vec e = exponential(at_most(x, all(20))), n = e * (e + 2);
    return x * (n / (n + 2));
}

// By formula 7.1.26 of Abramowitz and Stegun, whose error is below 1.5e-7.
static INLINE Vec gelu(Vec x) {
    const Vec t = 1 / (1 + (0.3275911f * 0.70710678f) * Vec(Bits(x) & 0x7FFFFFFF));
    const Vec series = 0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
    const Vec tail = 0.5f * t * series * exponential(-0.5f * x * x);
    return x * (x < 0 ? tail : 1 - tail);
}
