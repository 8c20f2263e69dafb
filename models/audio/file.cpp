// Audio files, through libsndfile.

#include <sndfile.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <mutex>
#include <system_error>
#include <utility>

#include <weft/models/audio.h>
#include <weft/ops/creation.h>
#include <weft/ops/reduction.h>

#include "fail.h"
#include "reading/file.h"

namespace weft::models {
namespace {

constexpr std::int64_t values_in_piece = 1 << 18;

/// A file's bytes, which several readers may share. Those of a pipe are first copied to a temporary
/// file, since libsndfile seeks in most formats and a long recording is read twice.
class SeekableBytes {
 public:
  explicit SeekableBytes(const std::string& path) : path_(path) {
    std::error_code ignored;
    if (std::filesystem::is_directory(path, ignored))
      fail(ErrorKind::io, "cannot read '{}': it is a folder", path);
    file_.reset(std::fopen(path.c_str(), "rb"));
    if (!file_) fail_by_errno("read");
    if (std::fseek(file_.get(), 0, SEEK_END) != 0) copy_pipe();
    size_ = std::ftell(file_.get());
  }

  const std::string& path() const { return path_; }
  std::int64_t size() const { return size_; }

  /// Returns how many bytes there were.
  std::int64_t read(std::int64_t offset, void* target, std::int64_t count) {
    const std::scoped_lock lock(mutex_);
    if (std::fseek(file_.get(), offset, SEEK_SET) != 0) return 0;
    const std::int64_t available = std::max<std::int64_t>(std::min(count, size_ - offset), 0);
    return static_cast<std::int64_t>(std::fread(target, 1, available, file_.get()));
  }

  void require_no_read_error() const {
    if (std::ferror(file_.get())) fail(ErrorKind::io, "cannot read all of '{}'", path_);
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };
  using File = std::unique_ptr<std::FILE, Close>;

  [[noreturn]] void fail_by_errno(std::string_view action) const {
    fail(ErrorKind::io, "cannot {} '{}': {}", action, path_,
         std::generic_category().message(errno));
  }

  void copy_pipe() {
    File copy(std::tmpfile());
    std::string block(1 << 16, '\0');
    bool is_whole = copy != nullptr;
    while (is_whole && !std::feof(file_.get())) {
      const std::size_t count = std::fread(block.data(), 1, block.size(), file_.get());
      if (std::ferror(file_.get())) fail_by_errno("read");
      is_whole = std::fwrite(block.data(), 1, count, copy.get()) == count;
    }
    if (!is_whole || std::fflush(copy.get()) != 0) fail_by_errno("make a temporary copy of");
    file_ = std::move(copy);
  }

  std::string path_;
  File file_;
  std::int64_t size_ = 0;
  std::mutex mutex_;
};

/// One pass through a file. It stays at its address, which libsndfile holds.
class SoundFile {
 public:
  explicit SoundFile(std::shared_ptr<SeekableBytes> bytes) : bytes_(std::move(bytes)) {
    SF_VIRTUAL_IO io = {};
    io.get_filelen = [](void* self) -> sf_count_t { return of(self).bytes_->size(); };
    io.tell = [](void* self) -> sf_count_t { return of(self).offset_; };
    io.seek = [](sf_count_t by, int whence, void* self) -> sf_count_t {
      return of(self).seek(by, whence);
    };
    io.read = [](void* target, sf_count_t wanted, void* self) -> sf_count_t {
      const std::int64_t count = of(self).bytes_->read(of(self).offset_, target, wanted);
      of(self).offset_ += count;
      return count;
    };
    // libsndfile keeps the reason for a failure to open in a global variable.
    static std::mutex opening;
    const std::scoped_lock lock(opening);
    file_.reset(sf_open_virtual(&io, SFM_READ, &info_, this));
    if (!file_) refuse(sf_strerror(nullptr));
  }
  SoundFile(const SoundFile&) = delete;
  SoundFile& operator=(const SoundFile&) = delete;
  ~SoundFile() = default;

  std::int64_t sample_rate() const { return info_.samplerate; }

  Tensor next() {
    const std::int64_t wanted = std::max<std::int64_t>(values_in_piece / info_.channels, 1);
    const Tensor frames = empty({wanted, info_.channels});
    const std::int64_t count = sf_readf_float(file_.get(), frames.data<float>(), wanted);
    read_ += count;
    bytes_->require_no_read_error();
    if (sf_error(file_.get()) != SF_ERR_NO_ERROR) {
      fail(ErrorKind::format, "'{}' is damaged after {:.1f} s: {}", bytes_->path(), seconds(read_),
           sf_strerror(file_.get()));
    }
    if (count > 0) return mean(frames.narrow(0, 0, count), 1);
    // Only FLAC states its length exactly. An MP3's is an estimate, and a WAV that was written to
    // a pipe has a wrong one.
    const bool is_flac = (info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC;
    if (is_flac && info_.frames != SF_COUNT_MAX && read_ < info_.frames) {
      fail(ErrorKind::format, "'{}' is cut off after {:.1f} of its {:.1f} s", bytes_->path(),
           seconds(read_), seconds(info_.frames));
    }
    return {};
  }

 private:
  static SoundFile& of(void* self) { return *static_cast<SoundFile*>(self); }

  std::int64_t seek(std::int64_t by, int whence) {
    const std::int64_t from = whence == SEEK_SET   ? 0
                              : whence == SEEK_CUR ? offset_
                                                   : bytes_->size();
    if (by < -from || by > INT64_MAX - from) return -1;
    return offset_ = from + by;
  }

  double seconds(std::int64_t frames) const { return double(frames) / info_.samplerate; }

  [[noreturn]] void refuse(const std::string& reason) const {
    const std::string& path = bytes_->path();
    std::string start(256, '\0');
    start.resize(bytes_->read(0, start.data(), std::ssize(start)));
    bytes_->require_no_read_error();
    if (start.empty()) fail(ErrorKind::format, "'{}' is empty", path);
    const bool is_mp4 = start.size() > 8 && start.substr(4, 4) == "ftyp";
    if (is_mp4 || start.starts_with("\x1a\x45\xdf\xa3")) {
      fail(ErrorKind::format, "'{}' is {} file; convert it to WAV, FLAC, Ogg or MP3", path,
           is_mp4 ? "an MP4 or M4A" : "a WebM or Matroska");
    }
    if (const std::string_view impostor = impostor_in(start); !impostor.empty())
      fail(ErrorKind::format, "'{}' is {}", path, impostor);
    fail(ErrorKind::format, "cannot read '{}' as WAV, FLAC, Ogg or MP3: {}", path, reason);
  }

  std::shared_ptr<SeekableBytes> bytes_;
  std::int64_t offset_ = 0;
  SF_INFO info_ = {};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_{nullptr, sf_close};
  std::int64_t read_ = 0;
};

}  // namespace

Audio open_audio(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail(ErrorKind::argument, "a path holds a zero byte");
  std::shared_ptr<SeekableBytes> bytes = std::make_shared<SeekableBytes>(path);
  const std::int64_t rate = SoundFile(bytes).sample_rate();
  // A regular file is opened anew for each use, so that a list of recordings holds none open.
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) bytes.reset();
  const auto open = [bytes, whole = std::filesystem::absolute(path).string()]() -> Audio::Reader {
    const auto file =
        std::make_shared<SoundFile>(bytes ? bytes : std::make_shared<SeekableBytes>(whole));
    return [file] { return file->next(); };
  };
  return {open, rate};
}

}  // namespace weft::models
