// Rank 1 ends in the way that the argument names, while rank 0 waits for it.

#include <csignal>
#include <iostream>

#include <weft/distributed.h>
#include <weft/error.h>

int main(int, char** argv) {
  weft::distributed::barrier();
  if (weft::distributed::rank() == 1) {
    if (std::string_view(argv[1]) == "kill") std::raise(SIGKILL);
    return 0;
  }
  try {
    weft::distributed::barrier();
  } catch (const weft::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
