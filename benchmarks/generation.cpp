// Generates greedy tokens, and prints them with the time that each took. For cpu/generation.py.

#include <chrono>
#include <iostream>

#include <weft/models.h>

using namespace weft;

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("usage: weft-generation MODEL PROMPT TOKENS CAPACITY");
  const models::Decoder decoder(argv[1]);
  models::Sequence sequence(decoder,
                            std::min<std::int64_t>(std::stoll(argv[4]), decoder.context_length()));
  models::Tokens next = models::Tokenizer(argv[1]).encode(argv[2]);
  std::cout << R"({"steps": [)";
  for (std::int64_t made = 0, count = std::stoll(argv[3]); made < count; ++made) {
    const auto start = std::chrono::steady_clock::now();
    next = {models::sample(sequence.append(next))};
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::cout << (made > 0 ? ", [" : "[") << next[0] << ", " << time.count() << "]";
  }
  // Of a table of positions, a token reads one row.
  std::int64_t bytes = 0;
  for (const auto& [name, weight] : decoder.named_parameters()) {
    if (!name.ends_with("wpe.weight")) bytes += weight.numel() * size_of(weight.dtype());
  }
  std::cout << R"(], "bytes": )" << bytes << R"(, "plans": )" << decoder.plans().statistics().misses
            << "}\n";
} catch (const std::exception& error) {
  std::cerr << "weft-generation: " << error.what() << '\n';
  return 1;
}
