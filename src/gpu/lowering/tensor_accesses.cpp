#include "gpu/lowering/tensor_accesses.h"

#include "core/fail.h"

namespace weft::gpu {
namespace {

using tile::Instruction;
using tile::Opcode;

std::int64_t width_of(DType dtype) { return 8 * size_of(dtype); }

/// The index, among a thread's elements, of the element at `place` in a vector.
std::string register_index(const std::string& vector, const std::string& place) {
  return fmt::format("({} * {}u + {})", vector, vector_width, place);
}

}  // namespace

TensorAccesses::Coordinates TensorAccesses::coordinates(const Instruction& access,
                                                        const Index& index) {
  const int dim = function_.tensors[access.tensor].dim;
  Coordinates result;
  for (int axis = 0; axis < dim; ++axis) {
    std::string coordinate = element_(access.operands[axis], index);
    const std::int64_t box_axis = axis - dim + std::ssize(access.shape);
    if (is_box(access) && box_axis >= 0 && access.shape[box_axis] > 1) {
      const std::string offset = to_expression(AxisBits(access.shape, box_axis).of(index));
      coordinate =
          writer_.let(DType::i64, fmt::format("wrapping({}, +, i64({}))", coordinate, offset));
    }
    result.push_back(coordinate);
  }
  return result;
}

Access TensorAccesses::describe(const Instruction& access, Access::Kind kind) const {
  Access description{access.tensor, kind};
  if (is_box(access) && is_first_owner(layouts_.of(access.shape), layouts_.threads()).empty()) {
    description.pattern = weft::to_string(access.shape);
    for (int axis = 0; axis < function_.tensors[access.tensor].dim; ++axis) {
      description.pattern += fmt::format(" %{}", access.operands[axis]);
    }
  }
  return description;
}

std::string TensorAccesses::read(const Instruction& access, const Index& index) {
  const DType dtype = function_.tensors[access.tensor].dtype;
  const Coordinates at = coordinates(access, index);
  const std::string fill = element_(access.operands.back(), index);
  return writer_.let(
      access.type,
      fmt::format("{} ? decode_{}(read_{}({})) : {}", arguments_.contains(access.tensor, at), dtype,
                  width_of(dtype), arguments_.address(access.tensor, at), fill),
      {describe(access, Access::Kind::read)});
}

void TensorAccesses::write(const Instruction& access) {
  const Layout layout = layouts_.of(access.shape);
  const tile::ValueId values = access.operands[function_.tensors[access.tensor].dim];
  writer_.branch(is_first_owner(layout, layouts_.threads()), [&] {
    if (layouts_.is_vectorized(access)) {
      return writer_.repeat(register_count(layout) / vector_width,
                            [&](const std::string& vector) { write_vector(access, vector); });
    }
    writer_.repeat(register_count(layout), [&](const std::string& i) {
      const Index index = index_at(layout, i);
      write_element(access, index, element_(values, index));
    });
  });
}

void TensorAccesses::write_element(const Instruction& access, const Index& index,
                                   const std::string& value) {
  const DType dtype = function_.tensors[access.tensor].dtype;
  const Coordinates at = coordinates(access, index);
  std::string condition = arguments_.contains(access.tensor, at);
  if (!is_box(access)) {
    condition = fmt::format("both({}, {})", condition, element_(access.operands.back(), index));
  }
  const std::string address = arguments_.address(access.tensor, at);
  writer_.branch(condition, [&] {
    if (access.opcode == Opcode::atomic_add) {
      writer_.call(fmt::format("atomic_add_{}({}, {})", dtype, address, value),
                   {describe(access, Access::Kind::add)});
    } else {
      writer_.call(
          fmt::format("write_{}({}, encode_{}({}))", width_of(dtype), address, dtype, value),
          {describe(access, Access::Kind::write)});
    }
  });
}

// Strides and addresses are known only at run time, so each vector is tested for contiguity and
// alignment.

void TensorAccesses::access_vector(const Instruction& access, const std::string& vector,
                                   const std::function<void(const std::string&)>& whole,
                                   const Writer::CountedBody& each) {
  const Coordinates at =
      coordinates(access, index_at(layouts_.of(access.shape), register_index(vector, "0u")));
  const std::string is_whole =
      writer_.let(DType::boolean, arguments_.starts_vector(access.tensor, at));
  writer_.branch(is_whole, [&] { whole(arguments_.address(access.tensor, at)); });
  writer_.branch("!" + is_whole, [&] { writer_.repeat(vector_width, each, Unroll::always); });
}

RegisterTile TensorAccesses::read_vectors(const Instruction& load) {
  const DType dtype = function_.tensors[load.tensor].dtype;
  const Layout layout = layouts_.of(load.shape);
  RegisterTile tile = {load.type, writer_.array(load.type, register_count(layout)), layout};
  const auto read_vector = [&](const std::string& vector) {
    const auto whole = [&](const std::string& address) {
      writer_.call(fmt::format("auto run = read_run_{}({})", width_of(dtype), address),
                   {describe(load, Access::Kind::read)});
      const auto decode = [&](const std::string& i) {
        writer_.assign(tile.element(register_index(vector, i)),
                       fmt::format("decode_{}(run.at[{}])", dtype, i));
      };
      writer_.repeat(vector_width, decode, Unroll::always);
    };
    access_vector(load, vector, whole, [&](const std::string& i) {
      const std::string number = register_index(vector, i);
      writer_.assign(tile.element(number), read(load, index_at(layout, number)));
    });
  };
  writer_.repeat(register_count(layout) / vector_width, read_vector, Unroll::always);
  return tile;
}

void TensorAccesses::write_vector(const Instruction& store, const std::string& vector) {
  const auto [dtype, dim, is_output] = function_.tensors[store.tensor];
  const Layout layout = layouts_.of(store.shape);
  const tile::ValueId operand = store.operands[dim];
  const std::string values = writer_.array(function_.type_of(operand), vector_width);
  const auto value = [&](const auto& i) { return fmt::format("{}[{}]", values, i); };
  const auto compute = [&](const std::string& i) {
    writer_.assign(value(i), element_(operand, index_at(layout, register_index(vector, i))));
  };
  writer_.repeat(vector_width, compute, Unroll::always);

  std::string encoded;
  for (int i = 0; i < vector_width; ++i) encoded += fmt::format(", encode_{}({})", dtype, value(i));
  const std::string routine = fmt::format("write_run_{}", width_of(dtype));
  const auto whole = [&](const std::string& address) {
    writer_.call(fmt::format("{}({}{})", routine, address, encoded),
                 {describe(store, Access::Kind::write)});
  };
  access_vector(store, vector, whole, [&](const std::string& i) {
    write_element(store, index_at(layout, register_index(vector, i)), value(i));
  });
}

}  // namespace weft::gpu
