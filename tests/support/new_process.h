#pragma once

#include <string>

namespace weft::test {

/// Runs the current test again, in a new process, and returns 0 if it passed there.
int rerun_in_new_process(const std::string& message = "");

/// In that process, the message. Otherwise null.
const char* message_from_first_process();

/// Whether the tests were built for another processor, and so run under an emulator.
bool is_emulated();

}  // namespace weft::test
