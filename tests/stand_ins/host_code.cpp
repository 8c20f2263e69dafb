#include "stand_ins/host_code.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <mutex>

#include "stand_ins/translation.h"

namespace stand_in {
namespace {

/// The files of one compilation, which are removed afterwards.
struct Scratch {
  ~Scratch() {
    for (const std::string& path : {input, output, log}) std::remove(path.c_str());
  }

  std::string stem = STAND_IN_CACHE "/scratch-" + std::to_string(getpid());
  std::string input = stem + ".in";
  std::string output = stem + ".out";
  std::string log = stem + ".log";
};

void run_compiler(const Scratch& files, const std::string& text, std::vector<std::string> words) {
  write_file(files.input, text);
  words.insert(words.begin(), {STAND_IN_COMPILER, "-std=c++20", "-w", "-o", files.output, "-x",
                               "c++", files.input, "-x", "none"});
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, files.log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0666);
  pid_t child = 0;
  int status = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0 || waitpid(child, &status, 0) != child || status != 0) {
    throw CompileError("the host's compiler failed:\n" + read_file(files.log));
  }
}

const Module& build(const std::string& source, weft::Dialect dialect,
                    std::vector<std::string> options) {
  mkdir(STAND_IN_CACHE, 0777);
  const Scratch files;
  const char* shim = dialect == weft::Dialect::cuda  ? "cuda.h"
                     : dialect == weft::Dialect::hip ? "hip.h"
                                                     : "msl.h";
  options.insert(options.end(), {"-E", "-P", "-nostdinc", "-I", STAND_IN_SHIMS, "-include",
                                 STAND_IN_SHIMS "/" + std::string(shim)});
  run_compiler(files, source, options);
  const std::string code = translate(read_file(files.output), dialect);

  // A GPU faults where an access is not aligned, so that traps here too.
  const std::vector<std::string> flags = {"-Og",
                                          "-fPIC",
                                          "-shared",
                                          "-nostdlib",
                                          "-pipe",
                                          "-fvisibility=hidden",
                                          "-fno-exceptions",
                                          "-fno-strict-aliasing",
                                          "-ffp-contract=off",
                                          "-fno-math-errno",
                                          "-fsanitize=alignment",
                                          "-fsanitize-undefined-trap-on-error",
                                          "-lgcc"};
  std::string key = code;
  for (const std::string& flag : flags) key += flag;
  const std::string path = STAND_IN_CACHE "/" + digest(key) + ".so";
  if (access(path.c_str(), R_OK) != 0) {
    run_compiler(files, code, flags);
    std::rename(files.output.c_str(), path.c_str());
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw CompileError(dlerror());
  return *static_cast<const Module*>(dlsym(library, "stand_in_module"));
}

}  // namespace

const Module& compile_for_host(const std::string& source, weft::Dialect dialect,
                               const std::vector<std::string>& options) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::string, const Module*>;
  std::string key = source;
  for (const std::string& option : options) key += '\n' + option;
  const std::lock_guard lock(mutex);
  const Module*& module = known[digest(key)];
  if (!module) module = &build(source, dialect, options);
  return *module;
}

const Entry* find_entry(const Module& module, const std::string& name) {
  for (const Entry* entry = module.entries; entry->name; ++entry) {
    if (entry->name == name) return entry;
  }
  return nullptr;
}

std::string digest(const std::string& text) {
  return std::to_string(std::hash<std::string>()(text)) + '-' + std::to_string(text.size());
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void write_file(const std::string& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

}  // namespace stand_in
