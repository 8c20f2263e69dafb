#pragma once

#include "stand_ins/streams.h"

// What the stand-ins for NVRTC and for hipRTC share.

namespace stand_in {

struct Program {
  std::string source;
  std::string log = {};
  std::string machine_code = {};
  std::string tile_ir = {};
  std::string ptx = {};
};

Result create_program(Handle* program, const char* source);
Result destroy_program(Handle* program);

/// With `WEFT_STAND_IN_RECORD`, each program is also saved in that folder, for a real compiler: its
/// options but for the architecture, one a line, then an empty line, and then its source.
Result compile_program(Handle program, int count, const char** options);

Result size_of_output(Handle program, std::string Program::* output, std::size_t* size);
Result read_output(Handle program, std::string Program::* output, char* bytes);

}  // namespace stand_in
