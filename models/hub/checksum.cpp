#include "hub/checksum.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>
#include <cstdint>
#include <fstream>
#include <memory>
#include <span>
#include <string>
#include <system_error>

#include "fail.h"

namespace weft::models::hub {
namespace {

/// The hash of `prefix` and then the file, in hexadecimal.
std::string hash_file(const EVP_MD* method, std::string_view prefix,
                      const std::filesystem::path& file) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  const auto require = [&](bool has_worked) {
    if (!has_worked) fail(ErrorKind::io, "OpenSSL cannot compute the hash of '{}'", file.string());
  };
  require(context && EVP_DigestInit_ex(context.get(), method, nullptr) == 1);
  require(EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()) == 1);
  std::string block(1 << 18, '\0');
  for (std::ifstream stream(file, std::ios::binary); stream;) {
    stream.read(block.data(), std::ssize(block));
    require(EVP_DigestUpdate(context.get(), block.data(), stream.gcount()) == 1);
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned size = 0;
  require(EVP_DigestFinal_ex(context.get(), digest.data(), &size) == 1);
  std::string text;
  for (const unsigned char byte : std::span(digest).first(size))
    text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace

bool fits_etag(const std::filesystem::path& file, std::string_view etag) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(file, error);
  if (error) return false;
  if (etag.find_first_not_of("0123456789abcdef") != std::string_view::npos) return true;
  if (etag.size() == 64) return hash_file(EVP_sha256(), "", file) == etag;
  if (etag.size() != 40) return true;
  // A mirror may give the SHA-1 of the content alone, without git's header.
  return hash_file(EVP_sha1(), fmt::format("blob {}", size) + '\0', file) == etag ||
         hash_file(EVP_sha1(), "", file) == etag;
}

}  // namespace weft::models::hub
