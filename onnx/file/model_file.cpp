#include "file/model_file.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include <weft/ops.h>

#include "file/element_types.h"
#include "file/fields.h"

namespace weft::onnx {
namespace {

namespace fs = std::filesystem;

/// Protobuf's own limit. Larger models have external data.
constexpr std::uint64_t largest_file = std::uint64_t{1} << 31;
/// Raw data of this size is read straight into its tensor.
constexpr std::size_t least_direct_bytes = 4096;

/// Copies a file to memory of its size, but for its initializers' large raw data. Those pages are
/// never touched, and so take neither time nor memory.
class SparseCopy {
 public:
  SparseCopy(const RawFile& file, char* to) : file_(file), start_(to), copied_(to) {}

  void copy(std::string_view message, std::size_t depth = 0) {
    // The graph of the model, an initializer of the graph, and the raw data of the initializer.
    constexpr unsigned path[] = {7, 5, 9};
    constexpr std::size_t longest_header = 20;
    Fields fields(message);
    while (true) {
      reach(fields.position(), longest_header);
      const unsigned field = fields.next();
      if (field == 0) return;
      if (!fields.has_bytes()) {
        fields.skip();
        continue;
      }
      const std::string_view bytes = fields.bytes();
      if (field != path[depth] || bytes.size() < least_direct_bytes) {
        reach(bytes.data(), bytes.size());
      } else if (depth + 1 < std::size(path)) {
        copy(bytes, depth + 1);
      }
    }
  }

 private:
  /// Copies the bytes from `first` on that are not there yet, and some more.
  void reach(const char* first, std::size_t count) {
    constexpr std::uint64_t read_ahead = 8192;
    const std::uint64_t end = std::min<std::uint64_t>(first - start_ + count, file_.size());
    const std::uint64_t begin = std::max<const char*>(first, copied_) - start_;
    if (begin >= end) return;
    // A run of small fields is read in ever larger parts.
    run_ = first <= copied_ ? std::min<std::uint64_t>(2 * run_ + read_ahead, 1 << 16) : 0;
    const std::uint64_t length = std::min(end + read_ahead + run_, file_.size()) - begin;
    file_.read(begin, std::as_writable_bytes(std::span(start_ + begin, length)));
    copied_ = start_ + begin + length;
  }

  const RawFile& file_;
  char* start_;
  char* copied_;
  std::uint64_t run_ = 0;
};

void require_small_enough(std::uint64_t bytes) {
  if (bytes > largest_file) {
    fail(ErrorKind::format, "it has {} bytes, but an ONNX file has at most 2 GiB", bytes);
  }
}

/// The tensor that the file holds. For packed integers it is their bytes.
Spec stored_spec(const TensorMessage& message) {
  const ElementType type = element_type(message.type);
  if (!type.dtype) fail(ErrorKind::unsupported, "its type is {}, which weft lacks", type.name);
  if (message.shape.size() > max_rank)
    fail(ErrorKind::unsupported, "it has {} axes, and the most are {}", message.shape.size(),
         max_rank);
  const Spec spec(*type.dtype, message.shape);
  if (spec.numel() > std::int64_t{1} << 48) fail(ErrorKind::format, "{} is too large", spec);
  return type.bits == 0 ? spec : Spec(DType::u8, {(spec.numel() * type.bits + 7) / 8});
}

void require_bytes(const Spec& spec, std::uint64_t bytes) {
  if (std::cmp_not_equal(bytes, spec.numel() * size_of(spec.dtype)))
    fail(ErrorKind::format, "it has {} bytes, which do not make {}", bytes, spec);
}

Tensor copy_of_bytes(const Spec& spec, std::string_view bytes) {
  require_bytes(spec, bytes.size());
  std::vector<std::uint64_t> aligned(bytes.size() / 8 + 1);
  if (!bytes.empty()) std::memcpy(aligned.data(), bytes.data(), bytes.size());
  const DType dtype = spec.dtype == DType::boolean ? DType::u8 : spec.dtype;
  return detail::copy_from_host(aligned.data(), dtype, spec.numel(), spec.shape, {spec.dtype});
}

/// For a tensor without raw data. Integers and the bits of 16-bit floats are varints.
Tensor from_typed_fields(const TensorMessage& message, const Spec& spec) {
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<std::int64_t> integers;
  Fields fields(message.whole);
  while (const unsigned field = fields.next()) {
    // clang-format off
    switch (field) {
      case 4: fields.append_to<float>(floats); break;
      case 10: fields.append_to<double>(doubles); break;
      case 5: case 7: case 11: fields.append_to<std::int64_t>(integers); break;
      default: fields.skip();
    }
    // clang-format on
  }
  if (spec.dtype == DType::f32) return tensor(floats, spec.shape);
  if (spec.dtype == DType::f64) return tensor(doubles, spec.shape);
  std::string bytes;
  for (const std::int64_t integer : integers)
    bytes.append(reinterpret_cast<const char*>(&integer), size_of(spec.dtype));
  return copy_of_bytes(spec, bytes);
}

std::optional<std::uint64_t> external_number(const TensorMessage& message, std::string_view key) {
  const auto found = message.external.find(key);
  if (found == message.external.end()) return {};
  const std::string_view text = found->second;
  std::uint64_t number = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (status != std::errc() || end != text.data() + text.size())
    fail(ErrorKind::format, "the {} of its external data is '{:.40}'", key, text);
  return number;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

Tensor densified(const Tensor& values, const Tensor& indices, const Spec& spec) {
  if (std::cmp_greater(spec.numel() * size_of(spec.dtype), largest_file))
    fail(ErrorKind::format, "it is sparse, and would take more than 2 GiB as {}", spec);
  Tensor flat = indices;
  if (indices.dim() == 2) {
    if (any((indices < 0) | (indices >= tensor(spec.shape))).item<bool>())
      fail(ErrorKind::format, "it is sparse, and has an index outside {}", spec);
    flat = sum(indices * tensor(spec.strides), 1);
  }
  return index_copy(zeros({spec.numel()}, {spec.dtype}), 0, flat, values).view(spec.shape);
}

}  // namespace

Tensor unpack_codes(const Tensor& bytes, int bits, std::int64_t count) {
  if (bits == 8) return bytes.narrow(-1, 0, count);
  const Tensor shifts = arange(0, 8, bits, {DType::u8, bytes.device()});
  const Tensor codes = bitwise_right_shift(bytes.unsqueeze(-1), shifts) & ((1 << bits) - 1);
  return codes.flatten(-2).narrow(-1, 0, count);
}

ModelFile::ModelFile(const std::string& path) : file_(path), path_(path) {
  require_small_enough(file_.size());
  copy_ = std::make_unique_for_overwrite<char[]>(file_.size());
  bytes_ = {copy_.get(), file_.size()};
  parsing([&] { SparseCopy(file_, copy_.get()).copy(bytes_); });
  model_ = parse_model(bytes_);
}

ModelFile::ModelFile(std::span<const std::byte> bytes, const Options& options)
    : file_(bytes), bytes_(reinterpret_cast<const char*>(bytes.data()), bytes.size()) {
  require_small_enough(bytes.size());
  model_ = parse_model(bytes_);
  for (const auto& [name, data] : options.external_data) external_.emplace(name, data);
}

const RawFile& ModelFile::external_file(const TensorMessage& message) {
  const auto entry = message.external.find("location");
  const std::string name(entry == message.external.end() ? "" : entry->second);
  if (const auto known = external_.find(name); known != external_.end()) return known->second;
  if (path_.empty()) {
    fail(ErrorKind::io, "its data is in the file '{:.200}', which Options::external_data lacks",
         name);
  }
  const fs::path relative = fs::path(name).lexically_normal();
  if (name.empty() || name.find('\0') != std::string::npos || relative.has_root_path() ||
      *relative.begin() == "..") {
    fail(ErrorKind::format, "its external data, '{:.200}', is not in the model's folder", name);
  }
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(path_, error).parent_path(), error);
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    fail(ErrorKind::io, "cannot read its external data, '{:.400}': {}",
         (folder / relative).string(), error.message());
  }
  // In the Hub's cache, the model and its data are both links into one other folder.
  if (!is_inside(file, folder) && file.parent_path() != fs::canonical(path_, error).parent_path()) {
    fail(ErrorKind::format, "its external data, '{:.200}', is a link out of the model's folder",
         name);
  }
  return external_.emplace(name, file.string()).first->second;
}

std::vector<Tensor> ModelFile::read_tensors(const std::vector<const TensorMessage*>& messages) {
  struct Reads {
    std::vector<RawFile::Location> locations;
    std::vector<std::size_t> positions;
  };
  std::vector<Tensor> tensors(messages.size());
  std::map<std::string_view, std::vector<std::size_t>> by_external_file;
  Reads own;
  const auto for_tensor = [&](std::size_t i, const auto& work) {
    with_place([&] { parsing(work); },
               [&] { return fmt::format("the tensor '{:.200}'", messages[i]->name); });
  };
  const auto read_all = [&](const RawFile& file, const Reads& reads) {
    const std::vector<Tensor> read = file.read_tensors(reads.locations);
    for (std::size_t k = 0; k < read.size(); ++k) tensors[reads.positions[k]] = read[k];
  };

  for (std::size_t i = 0; i < messages.size(); ++i) {
    for_tensor(i, [&, &message = *messages[i]] {
      const Spec spec = stored_spec(message);
      if (message.values) {
        const std::vector<Tensor> parts =
            read_tensors({message.values.get(), message.indices.get()});
        tensors[i] = densified(parts[0], parts[1], Spec(parts[0].dtype(), message.shape));
      } else if (message.is_external) {
        const auto name = message.external.find("location");
        by_external_file[name == message.external.end() ? "" : name->second].push_back(i);
      } else if (!message.raw) {
        tensors[i] = from_typed_fields(message, spec);
      } else if (message.raw->size() < least_direct_bytes) {
        tensors[i] = copy_of_bytes(spec, *message.raw);
      } else {
        require_bytes(spec, message.raw->size());
        const auto offset = static_cast<std::uint64_t>(message.raw->data() - bytes_.data());
        own.locations.push_back({offset, spec.dtype, spec.shape});
        own.positions.push_back(i);
      }
    });
  }
  read_all(file_, own);

  for (const auto& [name, positions] : by_external_file) {
    Reads reads{{}, positions};
    for (const std::size_t i : positions) {
      for_tensor(i, [&, &message = *messages[i]] {
        const Spec spec = stored_spec(message);
        const std::uint64_t size = external_file(message).size();
        const std::uint64_t offset = external_number(message, "offset").value_or(0);
        const std::uint64_t bytes = spec.numel() * size_of(spec.dtype);
        require_bytes(spec, external_number(message, "length").value_or(bytes));
        if (offset > size || bytes > size - offset) {
          fail(ErrorKind::format, "its external data, '{:.200}', is cut off after {} bytes",
               message.external.at("location"), size);
        }
        reads.locations.push_back({offset, spec.dtype, spec.shape});
      });
    }
    read_all(external_file(*messages[positions[0]]), reads);
    // Each tensor may have a file of its own, and a process can keep only so many open.
    if (!path_.empty()) external_.clear();
  }

  for (std::size_t i = 0; i < messages.size(); ++i) {
    const ElementType type = element_type(messages[i]->type);
    if (type.bits == 0 || messages[i]->values) continue;
    const Shape& shape = messages[i]->shape;
    const Tensor codes = unpack_codes(tensors[i], type.bits, Spec(DType::u8, shape).numel());
    const int sign = 1 << (type.bits - 1);
    tensors[i] =
        (type.dtype == DType::i8 ? (codes.to(DType::i8) ^ sign) - sign : codes).reshape(shape);
  }
  return tensors;
}

}  // namespace weft::onnx
