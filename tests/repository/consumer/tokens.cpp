#include <weft/models/tokenizer.h>

int main(int, char** argv) {
  const weft::models::Tokenizer tokenizer(argv[1]);
  return tokenizer.decode(tokenizer.encode("the loom")) == "the loom" ? 0 : 1;
}
