#include <weft/distributed.h>
#include <weft/models/tokenizer.h>

int main(int, char** argv) {
  const weft::models::Tokenizer tokenizer(argv[1]);
  const bool is_right = tokenizer.decode(tokenizer.encode("the loom")) == "the loom";
  return is_right && weft::distributed::size() == 1 ? 0 : 1;
}
