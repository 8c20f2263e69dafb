#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weft/io/gguf.h>
#include <weft/state_dict.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// How far the download of a file has come.
struct Download {
  std::string file;
  std::int64_t bytes = 0;
  std::int64_t total_bytes = 0;  ///< 0 while it is unknown.
  bool is_done = false;
};

struct SourceOptions {
  /// A branch, tag or commit on the Hub.
  std::string revision = "main";
  /// Called now and then during a download. It may throw, to stop it.
  std::function<void(const Download&)> progress = {};
  /// A request that fails is tried again five times, after 1, 2, 4, 8 and 8 times this wait, or
  /// later if the Hub says so.
  std::chrono::milliseconds retry_wait = std::chrono::seconds(1);
  /// Whether the weights are mapped, as by `ReadOptions::mmap`. By default they are only if they
  /// are blobs of the Hub's cache, which never change. Those of a GGUF file are not, since weights
  /// that are read run faster.
  std::optional<bool> mmap = {};
};

/// Where a model's files are: a folder, a GGUF file, or else a name on the Hugging Face Hub, whose
/// files are fetched into the standard cache when they are first asked for. After a folder or a
/// name, a colon and a tag choose one of its GGUF files: `owner/repo:Q4_K_M` or
/// `owner/repo:file.gguf`.
class Source {
 public:
  template <std::convertible_to<std::string> Name>
  Source(const Name& folder_or_name) : Source(folder_or_name, {}) {}
  Source(std::string folder_or_name, SourceOptions options);

  const std::string& name() const { return name_; }

  /// The path of one of its files, if it has that. Offline, or while the Hub fails, a file of
  /// which the cache has no record counts as absent. A GGUF source has no other files.
  std::optional<std::string> find(const std::string& file) const;
  /// The same, for a file that it must have.
  std::string path(const std::string& file) const;

  /// The tensors of model.safetensors or pytorch_model.bin, whole or in shards.
  StateDict weights(const std::string& subfolder = {}) const;
  /// The path of that file, or of the index of its shards, once all of those have been fetched.
  std::string weights_path(const std::string& subfolder = {}) const;

  /// The path of a GGUF source's file, or of its first part, once all parts have been fetched.
  /// Nothing for any other source.
  std::optional<std::string> gguf_path() const;
  /// Null for any other source. It is parsed once for all copies of this one.
  std::shared_ptr<const gguf::Header> gguf_header() const;
  /// The tensors of a GGUF source, which each call reads anew.
  std::vector<gguf::NamedWeight> gguf_weights() const;

 private:
  struct Gguf;

  std::string name_;
  SourceOptions options_;
  bool is_folder_ = false;
  std::shared_ptr<Gguf> gguf_;  // Null unless the model is a GGUF file.
};

/// Where a model runs.
struct ModelOptions {
  Device device = {};
  DType dtype = DType::f32;  ///< f32, f16 or bf16, whatever its file holds.
};

}  // namespace weft::models

#pragma GCC visibility pop
