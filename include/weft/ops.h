#pragma once

#include <weft/ops/activation.h>
#include <weft/ops/attention.h>
#include <weft/ops/convolution.h>
#include <weft/ops/creation.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/indexing.h>
#include <weft/ops/interpolate.h>
#include <weft/ops/linalg.h>
#include <weft/ops/loss.h>
#include <weft/ops/normalization.h>
#include <weft/ops/pooling.h>
#include <weft/ops/random.h>
#include <weft/ops/rearrange.h>
#include <weft/ops/reduction.h>
#include <weft/ops/scan.h>
#include <weft/ops/sort.h>
