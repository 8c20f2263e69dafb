// Builds GGUF files from the specification, without the library, and lets each field be wrong.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft::test {

/// The bytes of numbers, one after the other.
template <class... Numbers>
std::string raw_bytes(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

struct GgufBytes {
  // Some of the numbers of the types of values, and of tensors.
  static constexpr std::uint32_t u16 = 2, u32 = 4, i32 = 5, text = 8, list = 9;
  static constexpr std::uint32_t f32_tensor = 0, f16_tensor = 1, q4_0_tensor = 2, q8_0_tensor = 8,
                                 iq2_xs_tensor = 17, i32_tensor = 26;

  static std::string text_of(const std::string& content) {
    return raw_bytes(std::uint64_t{content.size()}) + content;
  }
  static std::string list_of(std::uint32_t type, std::uint64_t count, const std::string& items) {
    return raw_bytes(type, count) + items;
  }

  GgufBytes& key(const std::string& name, std::uint32_t type, const std::string& value) {
    keys += text_of(name) + raw_bytes(type) + value;
    ++key_count;
    return *this;
  }
  /// `index` counts from 0.
  GgufBytes& part(std::uint16_t index, std::uint16_t count, std::int32_t all_tensors) {
    key("split.no", u16, raw_bytes(index)).key("split.count", u16, raw_bytes(count));
    return key("split.tensors.count", i32, raw_bytes(all_tensors));
  }
  /// An entry without data. `sizes` has the file's order, with the contiguous axis first.
  GgufBytes& record(const std::string& name, const std::vector<std::uint64_t>& sizes,
                    std::uint32_t type, std::uint64_t offset) {
    records += text_of(name) + raw_bytes(static_cast<std::uint32_t>(sizes.size()));
    for (const std::uint64_t size : sizes) records += raw_bytes(size);
    records += raw_bytes(type, offset);
    ++tensor_count;
    return *this;
  }
  GgufBytes& tensor(const std::string& name, const std::vector<std::uint64_t>& sizes,
                    std::uint32_t type, const std::string& content) {
    data = padded(data);
    record(name, sizes, type, data.size());
    data += content;
    return *this;
  }

  std::string padded(std::string bytes) const {
    bytes.append((alignment - bytes.size() % alignment) % alignment, '\0');
    return bytes;
  }
  /// The last tensor is not padded.
  std::string str() const {
    return padded("GGUF" + raw_bytes(version, tensor_count, key_count) + keys + records) + data;
  }

  std::uint32_t version = 3;
  std::uint64_t tensor_count = 0;
  std::uint64_t key_count = 0;
  std::size_t alignment = 32;
  std::string keys;
  std::string records;
  std::string data;
};

/// A block of Q8_0 with the scale 0.5, whose values are first / 2, (first + 1) / 2 and so on.
inline std::string q8_0_block(int first) {
  std::string block = raw_bytes(std::uint16_t{0x3800});
  for (int i = 0; i < 32; ++i) block += static_cast<char>(first + i);
  return block;
}

/// Some keys, the Q8_0 tensor "matrix" of [2, 32] with -16, -15.5 and so on, and the f32 "norm".
inline GgufBytes small_gguf() {
  using G = GgufBytes;
  G file;
  file.key("general.name", G::text, G::text_of("two\nlines \x1b[0m"));
  file.key("llama.block_count", G::u32, raw_bytes(std::uint32_t{7}));
  std::string tokens;
  for (char letter = 'a'; letter < 'k'; ++letter) tokens += G::text_of({letter});
  file.key("tokens", G::list, G::list_of(G::text, 10, tokens));
  file.key("nested", G::list, G::list_of(G::list, 1, G::list_of(G::i32, 2, raw_bytes(1, 2))));
  file.tensor("matrix", {32, 2}, G::q8_0_tensor, q8_0_block(-32) + q8_0_block(0));
  return file.tensor("norm", {3}, G::f32_tensor, raw_bytes(1.0F, 2.0F, -0.25F));
}

}  // namespace weft::test
