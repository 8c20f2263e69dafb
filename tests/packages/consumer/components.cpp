#include <weft/distributed.h>
#include <weft/models/image.h>
#include <weft/models/tokenizer.h>

int main(int, char** argv) {
  const weft::models::Tokenizer tokenizer(argv[1]);
  const weft::Tensor image = weft::models::read_image(argv[1] + std::string("/../images/L.png"));
  const bool is_right =
      tokenizer.decode(tokenizer.encode("the loom")) == "the loom" && image.size(2) == 3;
  return is_right && weft::distributed::size() == 1 ? 0 : 1;
}
