#pragma once

#include "cpu/attention/problem.h"

namespace weft::cpu {

/// Attention for one query in each head, as in decoding, at the speed of reading the keys and
/// values once. The batch is [key heads, query heads of each], and the query sees all keys.
///
/// It declines f64, and keys or values whose rows are not whole, contiguous vectors.
bool attend_one_query(const Attention& problem, const ResultBatch& output);

}  // namespace weft::cpu
