// The kernels of `optimize`. `library.py` mirrors their structs. They trust their sizes, which the planner checks.

#include "attention.h"
#include "channelwise.h"
#include "copies.h"
#include "dense.h"
#include "detections.h"
#include "norms.h"
#include "packed.h"
