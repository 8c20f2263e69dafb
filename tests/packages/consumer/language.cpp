// A program that only runs a language model. Its argument is the model.

#include <weft/models.h>

int main(int, char** argv) {
  using namespace weft::models;
  Chat chat(argv[1], {.chat_template = "{{ messages[-1].content }}"});
  return chat.send("the loom", {.max_tokens = 3}).tokens.size() == 3 ? 0 : 1;
}
