// Decodes the rows of a quantized weight of any format, on all threads.

#pragma once

#include <cstddef>
#include <cstdint>

#include <weft/dtype.h>

namespace weft::cpu {

class BlockDecoder;
struct BlockLayout;
struct Gemm;

/// The contiguous bytes of one or more matrices, whose rows are numbered throughout.
struct BlockRows {
  const BlockDecoder* decoder;
  const BlockLayout* interleaving;  ///< Null for the layout of files.
  const std::byte* data;
  std::int64_t matrix_rows;
  std::int64_t columns;
};

/// The rows that `numbers` lists, or without it those from `first` on.
struct RowList {
  std::int64_t count;
  std::int64_t first = 0;
  const std::int64_t* numbers = nullptr;
};

/// Writes the rows one after the other.
void decode_rows(const BlockRows& weight, const RowList& rows, void* to, DType dtype);

/// `gemm` for a `problem` without a batch, whose b is one of the weight's matrices or its
/// transpose. Only a slab of its rows is decoded at a time. Only the transpose may have a bias.
void multiply_decoded(const Gemm& problem, const BlockRows& weight, std::int64_t matrix,
                      bool is_transposed);

}  // namespace weft::cpu
