#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <string>

#include "support/scratch_folder.h"

namespace weft::test {

struct Outcome {
  int status;  ///< -1 if a signal ended the shell.
  std::string output;
  std::string errors;
};

/// Runs a program in `folder`. `settings` are for the environment: "A=1 B=2".
inline Outcome run_program(const ScratchFolder& folder, const std::string& settings,
                           const std::string& program, const std::string& arguments = "") {
  const std::string command = "cd \"" + folder.path() + "\" && " + settings + " \"" + program +
                              "\" " + arguments + " >output 2>errors";
  const int status = std::system(command.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, folder.read("output"),
          folder.read("errors")};
}

}  // namespace weft::test
