#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gpu/lowering/arguments.h"
#include "gpu/lowering/layout.h"
#include "gpu/lowering/writer.h"

namespace weft::gpu {

/// Emits the instructions that access tensors, with their bounds checks.
class TensorAccesses {
 public:
  /// Emits the statements that compute one element of an operand, and returns an expression for it.
  using Element = std::function<std::string(tile::ValueId, const Index&)>;

  TensorAccesses(const tile::Function& function, const Layouts& layouts, ArgumentWords& arguments,
                 Writer& writer, Element element)
      : function_(function),
        layouts_(layouts),
        arguments_(arguments),
        writer_(writer),
        element_(std::move(element)) {}

  /// One element of a load or a gather.
  std::string read(const tile::Instruction& access, const Index& index);
  /// All of a vectorized load.
  RegisterTile read_vectors(const tile::Instruction& load);
  /// All of a store, a scatter or an atomic add.
  void write(const tile::Instruction& access);

 private:
  using Coordinates = std::vector<std::string>;

  Coordinates coordinates(const tile::Instruction& access, const Index& index);
  Access describe(const tile::Instruction& access, Access::Kind kind) const;
  void write_element(const tile::Instruction& access, const Index& index, const std::string& value);
  void write_vector(const tile::Instruction& store, const std::string& vector);
  /// Emits a vector access by `whole`, which is given the address, and a fallback for when that is
  /// not possible, which accesses the elements one by one with `each`.
  void access_vector(const tile::Instruction& access, const std::string& vector,
                     const std::function<void(const std::string&)>& whole,
                     const Writer::CountedBody& each);

  const tile::Function& function_;
  const Layouts& layouts_;
  ArgumentWords& arguments_;
  Writer& writer_;
  Element element_;
};

}  // namespace weft::gpu
