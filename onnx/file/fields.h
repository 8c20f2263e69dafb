#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "errors.h"

namespace weft::onnx {

/// The fields of one protobuf message. Unlike protozero's reader, it checks their wire types.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  /// The next field's number, or 0 at the end. That field must then be read or skipped.
  unsigned next() { return reader_.next() ? reader_.tag() : 0; }
  void skip() { reader_.skip(); }
  /// Where the part that has not been read starts.
  const char* position() const { return reader_.data().data(); }
  bool has_bytes() const { return reader_.has_wire_type(Wire::length_delimited); }

  std::string_view bytes() {
    require(Wire::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }

  /// `T` is float or double, or an integer for a varint.
  template <class T>
  T number() {
    if constexpr (std::is_same_v<T, float>) {
      require(Wire::fixed32);
      return reader_.get_float();
    } else if constexpr (std::is_same_v<T, double>) {
      require(Wire::fixed64);
      return reader_.get_double();
    } else {
      require(Wire::varint);
      return static_cast<T>(reader_.get_int64());
    }
  }

  /// Appends a repeated field's numbers, of which a packed field has many.
  template <class T, class List>
  void append_to(List& list) {
    if (!has_bytes()) return list.push_back(number<T>());
    if constexpr (std::is_same_v<T, float>) {
      for (const float each : reader_.get_packed_float()) list.push_back(each);
    } else if constexpr (std::is_same_v<T, double>) {
      for (const double each : reader_.get_packed_double()) list.push_back(each);
    } else {
      for (const std::int64_t each : reader_.get_packed_int64()) list.push_back(each);
    }
  }

 private:
  using Wire = protozero::pbf_wire_type;

  void require(Wire type) const {
    if (!reader_.has_wire_type(type)) throw protozero::unknown_pbf_wire_type_exception();
  }

  protozero::pbf_reader reader_;
};

/// Calls `parse`, and turns what protozero throws into an `Error`.
template <class Parse>
auto parsing(const Parse& parse) {
  try {
    return parse();
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorKind::format, "it is cut off, damaged, or no ONNX model");
  } catch (const protozero::exception&) {
    fail(ErrorKind::format, "it is damaged, or no ONNX model");
  }
}

}  // namespace weft::onnx
