#include "stand_ins/programs.h"

#include <memory>
#include <span>
#include <utility>

#include "stand_ins/host_code.h"

namespace stand_in {
namespace {

constexpr Result wrong_option = 5;
constexpr Result wrong_program = 6;

Program& program_of(Handle handle) {
  require(handle != nullptr, "the program is null");
  return *static_cast<Program*>(handle);
}

bool is_for_preprocessor(std::string_view option) {
  return option.starts_with("-D") || option.starts_with("-I");
}

bool is_known(std::string_view option) {
  if (is_for_preprocessor(option) || option.starts_with("-std=")) return true;
  if (maker == vendor::Vendor::amd) return option == "-ffp-contract=off";
  return option == "--fmad=false" || option == "--enable-tile" || option == "--tile-only";
}

void compile(Program& program, std::span<const char*> options) {
  const std::string_view prefix = maker == vendor::Vendor::amd ? "--offload-arch=" : "-arch=";
  Image image = {.architecture = "", .options = {}, .source = program.source};
  std::string record;
  for (const std::string_view option : options) {
    if (option.starts_with(prefix)) {
      image.architecture = option.substr(prefix.size());
      continue;
    }
    if (!is_known(option)) {
      program.log = "unrecognized option " + std::string(option) + '\0';
      throw Refusal{wrong_option};
    }
    if (is_for_preprocessor(option)) image.options.emplace_back(option);
    image.is_tile = image.is_tile || option == "--enable-tile";
    record.append(option) += '\n';
  }
  require(!image.architecture.empty(), "no architecture is given");
  if (const std::string folder = setting("WEFT_STAND_IN_RECORD"); !folder.empty()) {
    record += '\n' + program.source;
    write_file(folder + '/' + digest(record), record);
  }
  try {
    image.load();
  } catch (const CompileError& error) {
    program.log = error.what() + std::string(1, '\0');
    throw Refusal{wrong_program};
  }
  std::string& output = image.is_tile                                ? program.tile_ir
                        : image.architecture.starts_with("compute_") ? program.ptx
                                                                     : program.machine_code;
  output = image.bytes();
}

}  // namespace

Result create_program(Handle* program, const char* source) {
  return call("create a program", [&] { *program = new Program{source}; });
}

Result destroy_program(Handle* program) {
  const std::unique_ptr<Program> owner(static_cast<Program*>(std::exchange(*program, nullptr)));
  return vendor::success;
}

Result compile_program(Handle program, int count, const char** options) {
  return call("compile a program",
              [&] { compile(program_of(program), std::span(options, options + count)); });
}

Result size_of_output(Handle program, std::string Program::* output, std::size_t* size) {
  return call("measure an output", [&] { *size = (program_of(program).*output).size(); });
}

Result read_output(Handle program, std::string Program::* output, char* bytes) {
  return call("read an output", [&] {
    const std::string& text = program_of(program).*output;
    text.copy(bytes, text.size());
  });
}

}  // namespace stand_in
