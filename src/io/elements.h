// How elements in a file differ from those in memory.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <weft/tensor.h>

namespace weft {

/// The type of a file's elements, which may be one that weft lacks.
struct Element {
  /// What they are read as.
  DType dtype = DType::u8;
  /// They are unsigned integers of this many bytes, or with 0 of `dtype` itself.
  int unsigned_bytes = 0;
  bool is_big_endian = false;

  std::int64_t size() const { return unsigned_bytes > 0 ? unsigned_bytes : size_of(dtype); }
};

inline constexpr Element u16_element = {DType::i32, 2};
inline constexpr Element u64_element = {DType::i64, 8};

/// Gives a file's bytes as they lie, as a contiguous tensor of that spec.
using RawReader = std::function<Tensor(const Spec&)>;

/// A contiguous tensor of `element.dtype`. Throws `Damage` for a value that this cannot hold.
Tensor read_elements(std::string_view name, Element element, const Shape& shape,
                     const RawReader& raw);

/// Throws unless a file with this tensor could be read again.
void require_savable(const std::string& name, const Tensor& tensor);

/// A tensor's elements as files hold them: in row-major order, and bools as 0 or 1.
class SavedBytes {
 public:
  explicit SavedBytes(const Tensor& tensor);

  std::string_view view() const;

 private:
  Tensor host_;
};

}  // namespace weft
