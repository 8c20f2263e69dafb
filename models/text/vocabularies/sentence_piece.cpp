// protozero, which reads ONNX files, is optional. So the few fields here are read directly.

#include "text/vocabularies/sentence_piece.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "fail.h"
#include "reading/file.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

/// Steps through the fields of a message in the wire format of protocol buffers.
class ProtoFields {
 public:
  ProtoFields(std::string_view message, const std::string& file) : rest_(message), file_(file) {}

  /// The next field's number, or 0 at the end.
  std::uint64_t next() {
    if (rest_.empty()) return 0;
    const std::uint64_t tag = take_varint();
    wire_type_ = tag & 7;
    if (tag >> 3 == 0) refuse("it has a field without a number");
    if (wire_type_ == varint) {
      integer_ = take_varint();
    } else if (wire_type_ == delimited) {
      bytes_ = take(take_varint());
    } else if (wire_type_ == fixed32 || wire_type_ == fixed64) {
      bytes_ = take(wire_type_ == fixed32 ? 4 : 8);
    } else {
      refuse("it has a field of an unknown type");
    }
    return tag >> 3;
  }

  std::uint64_t integer() const {
    require(varint);
    return integer_;
  }
  std::string_view bytes() const {
    require(delimited);
    return bytes_;
  }
  float real() const {
    require(fixed32);
    std::uint32_t bits = 0;
    for (std::size_t i = 4; i-- > 0;) bits = bits << 8 | static_cast<unsigned char>(bytes_[i]);
    return std::bit_cast<float>(bits);
  }
  ProtoFields message() const { return {bytes(), file_}; }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail(ErrorKind::format, "'{}' is no SentencePiece model, or is damaged: {}", file_, reason);
  }
  [[noreturn]] void refuse_feature(std::string_view feature) const {
    fail(ErrorKind::unsupported, "'{}' {}, which weft does not support", file_, feature);
  }

 private:
  static constexpr std::uint64_t varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5;

  void require(std::uint64_t wire_type) const {
    if (wire_type_ != wire_type) refuse("a field has the wrong type");
  }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) refuse("it is cut off");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t take_varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<unsigned char>(take(1)[0]);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    refuse("a number has more than 64 bits");
  }

  std::string_view rest_;
  const std::string& file_;
  std::uint64_t wire_type_ = 0;
  std::uint64_t integer_ = 0;
  std::string_view bytes_;
};

// The numbers of the fields are those of sentencepiece_model.proto.

SentencePieceModel::Piece read_piece(ProtoFields fields, std::size_t id) {
  SentencePieceModel::Piece piece;
  std::uint64_t kind = 1;
  while (const std::uint64_t field = fields.next()) {
    if (field == 1) piece.text = fields.bytes();
    if (field == 2) piece.score = fields.real();
    if (field == 3) kind = fields.integer();
  }
  const auto require = [&](bool holds, std::string_view fault) {
    if (!holds) fields.refuse(fmt::format("piece {} {}", id, fault));
  };
  require(!piece.text.empty(), "is empty");
  require(piece.text.size() <= max_token_bytes, "is longer than 1024 bytes");
  require(valid_length(piece.text) == piece.text.size(), "is not UTF-8");
  require(std::isfinite(piece.score), "has a score that is not finite");
  require(kind >= 1 && kind <= 6, "is of an unknown type");
  piece.kind = static_cast<SentencePieceModel::Kind>(kind);
  return piece;
}

void read_trainer_spec(ProtoFields fields, SentencePieceModel& model) {
  while (const std::uint64_t field = fields.next()) {
    if (field == 3) {
      if (fields.integer() != 1 && fields.integer() != 2)
        fields.refuse_feature("has a model_type other than unigram and bpe");
      model.algorithm = static_cast<SentencePieceModel::Algorithm>(fields.integer());
    }
    if (field == 24 && fields.integer() != 0)
      fields.refuse_feature("sets treat_whitespace_as_suffix");
    if (field == 35) model.falls_back_to_bytes = fields.integer() != 0;
  }
}

void read_normalizer_spec(ProtoFields fields, SentencePieceModel& model) {
  while (const std::uint64_t field = fields.next()) {
    if (field == 2) model.character_map = fields.bytes();
    if (field == 3) model.adds_space = fields.integer() != 0;
    if (field == 4) model.removes_extra_spaces = fields.integer() != 0;
    if (field == 5 && fields.integer() == 0) fields.refuse_feature("turns escape_whitespaces off");
  }
}

}  // namespace

SentencePieceModel SentencePieceModel::parse(std::string_view bytes, const std::string& file) {
  // A model starts with the byte of a newline, and its first piece's length may look like a `<`.
  if (const std::string_view impostor = impostor_in(bytes);
      !impostor.empty() && !bytes.starts_with('\n'))
    fail(ErrorKind::format, "'{}' is {}", file, impostor);
  SentencePieceModel model;
  ProtoFields fields(bytes, file);
  bool has_settings = false;
  while (const std::uint64_t field = fields.next()) {
    if (field == 1) model.pieces.push_back(read_piece(fields.message(), model.pieces.size()));
    if (field == 2) read_trainer_spec(fields.message(), model);
    if (field == 3) read_normalizer_spec(fields.message(), model);
    has_settings = has_settings || field == 3;
  }
  // These come last, so without them the file may have been cut off between two fields.
  if (!has_settings) fields.refuse("it has no normalizer_spec");
  if (std::ranges::count(model.pieces, Kind::unknown, &Piece::kind) != 1)
    fields.refuse("it should have one piece for unknown text");
  return model;
}

}  // namespace weft::models
