#include "fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include <weft/io/files.h>
#include <weft/io/gguf.h>
#include <weft/json.h>
#include <weft/models/chat_template.h>
#include <weft/models/image.h>
#include <weft/models/tokenizer.h>
#include <weft/os.h>

#include "io/bytes.h"
#include "io/pytorch.h"
#include "io/shards.h"
#include "support/gguf_bytes.h"
#include "support/gguf_vocabularies.h"
#include "support/scratch_folder.h"

#ifdef WEFT_HAS_ONNX
#include <weft/onnx.h>

#include "support/onnx_bytes.h"
#endif

namespace weft::test {
namespace {

std::string content_of(const std::string& path) { return os::read_file(path, 1 << 30); }
std::string sample(const std::string& name) { return content_of(WEFT_TESTS "/" + name); }

/// A path to these bytes, until the next call.
std::string in_memory(const std::string& bytes) {
  static const int file = memfd_create("fuzz", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    throw std::runtime_error("cannot write");
  return "/proc/self/fd/" + std::to_string(file);
}

/// So that a tensor that reaches outside its data shows.
void touch_ends(const Tensor& tensor) {
  if (tensor.numel() == 0) return;
  for (const int end : {0, -1}) {
    Tensor element = tensor;
    while (element.dim() > 0) element = element.select(0, end);
    element.item();
  }
}

void parse_file(const std::string& bytes) {
  for (const bool mmap : {false, true}) {
    for (const auto& entry : load(in_memory(bytes), {.mmap = mmap})) touch_ends(entry.second);
  }
}

void parse_gguf(const std::string& bytes) {
  const std::string path = in_memory(bytes);
  for (const auto& entry : gguf::read_header(path).metadata) gguf::describe(entry.second);
  parse_file(bytes);
  for (const bool mmap : {false, true}) {
    for (const auto& entry : gguf::load(path, {.mmap = mmap})) touch_ends(entry.weight.data());
  }
}

/// For parsers below `load`, which is what names the file.
template <class Work>
void as_errors(const Work& work) {
  try {
    work();
  } catch (const Damage& damage) {
    throw Error(ErrorKind::format, damage.what());
  }
}

/// In a whole archive, the checksum would stop nearly every changed pickle.
void parse_pickle(const std::string& bytes) {
  static const std::vector<zip::Member> archive =
      zip::members_of(InputFile(WEFT_TESTS "/io/data/protocol_2.pt"));
  std::string stored = "PK\3\4" + std::string(26, '\0');
  std::vector<zip::Member> members = archive;
  members[0] = {InputFile(in_memory(stored + bytes)), members[0].name, 0, bytes.size(),
                bytes.size()};
  as_errors([&] {
    for (const Listing::Entry& entry : pytorch::list(members).entries) touch_ends(entry.read());
  });
}

std::string pickle_in(const std::string& name) {
  const zip::Member member = zip::members_of(InputFile(WEFT_TESTS "/" + name))[0];
  return member.head(member.size);
}

void parse_index(const std::string& bytes) {
  as_errors([&] { shards::read_index(bytes); });
}

void use_tokenizer(const models::Tokenizer& tokenizer, const std::string& text) {
  models::TextStream stream(tokenizer);
  tokenizer.encode(text, {.plain_ranges = {{0, std::min(text.find(' '), text.size())}}});
  const models::Tokens tokens = tokenizer.encode(text, {.add_special_tokens = false});
  for (const std::int64_t token : tokens) stream.put(token);
  stream.finish();
  const models::Tokens kept =
      tokenizer.encode(text, {.add_special_tokens = false, .max_length = 3});
  if (kept.size() != std::min<std::size_t>(tokens.size(), 3) ||
      !(std::equal(kept.begin(), kept.end(), tokens.begin()) ||
        std::equal(kept.rbegin(), kept.rend(), tokens.rbegin())))
    throw std::logic_error("truncation changed the tokens");
  const models::Encoding encoding = tokenizer.tokenize(text, {.add_special_tokens = false});
  if (encoding.ids != tokens) throw std::logic_error("offsets changed the tokens");
  for (const auto& [begin, end] : encoding.offsets) {
    if (begin > end || end > text.size() || !json::try_quote(text.substr(begin, end - begin)))
      throw std::logic_error("an offset is no part of the text");
  }
}

/// A text follows the tokenizer, after a zero byte.
void parse_tokenizer(const std::string& bytes) {
  const std::size_t end = std::min(bytes.find('\0'), bytes.size());
  use_tokenizer(models::Tokenizer::from_json(bytes.substr(0, end)), bytes.substr(end));
}

constexpr const char* mixed_text = " The Ｗéft's <sep> ﬁne  织布 e\u0301 [CLS] 🧵\n";

void parse_sentence_piece(const std::string& bytes) {
  use_tokenizer(models::Tokenizer::from_sentencepiece(bytes), mixed_text);
}

/// A vocab.txt, or else a vocab.json and, after a zero byte, a merges.txt.
void parse_bare_vocabulary(const std::string& bytes) {
  const ScratchFolder folder;
  const std::size_t end = bytes.find('\0');
  folder.write(end == std::string::npos ? "vocab.txt" : "vocab.json", bytes.substr(0, end));
  if (end != std::string::npos) folder.write("merges.txt", bytes.substr(end + 1));
  use_tokenizer(models::Tokenizer(folder.path()), mixed_text);
}

/// The text is made of the file's own tokens.
void parse_vocabulary(const std::string& bytes) {
  const models::Tokenizer tokenizer(in_memory(bytes));
  models::Tokens all(tokenizer.vocabulary_size());
  std::iota(all.begin(), all.end(), 0);
  use_tokenizer(tokenizer, tokenizer.decode(all) + " é织\n\n");
  tokenizer.chat_template();
}

std::string bytes_of(const GgufVocabulary& vocabulary) {
  const ScratchFolder folder;
  gguf::save(folder / "seed.gguf", vocabulary.metadata(), {});
  return folder.read("seed.gguf");
}

void parse_chat_template(const std::string& bytes) {
  static const models::ChatValue tools = models::ChatValue::from_json(
      R"([{"name": "f", "parameters": {"b": [1, 2.5, null, true], "a": {"é": "'\"\n"}}}])");
  const models::RenderedChat chat = models::ChatTemplate(bytes).render_with_ranges(
      {{"user", " Wéft, 织布 🧵\n<s>"}, {"assistant", nullptr, {{"tool_calls", tools}}}},
      {.tools = tools, .now = 0, .max_steps = 100'000, .max_memory = 1 << 22});
  if (!json::try_quote(chat.text)) throw std::logic_error("the prompt is not UTF-8");
  std::size_t first_free = 0;
  for (const auto& [begin, end] : chat.plain_ranges) {
    if (begin < first_free || begin >= end || end > chat.text.size())
      throw std::logic_error("the plain ranges are out of order");
    first_free = end + 1;
  }
}

void parse_image(const std::string& bytes) { touch_ends(models::read_image(in_memory(bytes))); }

#ifdef WEFT_HAS_ONNX
/// The model is not run, since a sound one may loop for ever or fill the memory.
void parse_onnx(const std::string& bytes) {
  const onnx::Summary summary = onnx::inspect(in_memory(bytes));
  for (const onnx::Port& port : summary.inputs) to_string(port);
  const std::vector<std::byte> data(64);
  const onnx::Model model(std::as_bytes(std::span(bytes)), {.external_data = {{"data", data}}});
  for (const auto& entry : model.state_dict()) touch_ends(entry.second);
}

/// Tensors in each of their encodings, and ops that read them when the model is loaded.
std::string onnx_tensors() {
  using namespace onnx_bytes;
  const std::string sparse = field(1, tensor_message("sparse", ones({2}))) +
                             field(2, tensor_message("", arange(2))) + integer_fields(3, {2, 2});
  return Graph()
      .input("x")
      .add(5, external_tensor("scales", {2}, "data", "8"))
      .add(5, tensor_header("codes", int4_type, {3}) + integer_fields(5, {0x8f, 7}))
      .add(15, sparse)
      .initializer("blocks", ones({2, 1, 16}, {DType::u8}))
      .node("com.microsoft::MatMulNBits", {"x", "blocks", "scales"}, {"a"},
            {{"K", 32}, {"N", 2}, {"block_size", 32}, {"accuracy_level", 4}})
      .node("Constant", {}, {"b"}, {{"value", ones({2})}})
      .node("Conv", {"a", "sparse", "b"}, {"y"}, {{"pads", Integers{1, 0}}, {"group", 2}})
      .output("y")
      .output("codes")
      .file();
}

std::string onnx_subgraphs() {
  using namespace onnx_bytes;
  const Graph body = Graph()
                         .input("i")
                         .input("go")
                         .input("a")
                         .node("local::F", {"x"}, {"b"}, {{"slope", 0.5}})
                         .output("go")
                         .output("b")
                         .output("a", DType::f32, {2, "n"});
  const std::string leak =
      Graph::node_message("LeakyRelu", {"x"}, {"y"}, {Attribute::from_call("alpha", "slope")});
  return Graph()
             .input("x")
             .initializer("n", arange(1))
             .node("Loop", {"n", "", "x"}, {"y", "z"}, {{"body", body}})
             .output("z")
             .file() +
         local_function("F", {leak}, {"slope"});
}
#endif

}  // namespace

std::vector<FuzzTarget> fuzz_targets() {
  const std::string text = '\0' + std::string("The wéft's 12 <s> 织布 [CLS] 🧵\n  <end>");
  const std::string stages =
      R"({"model": {"vocab": {"a": 0, "b": 1, "ab": 2, "<0xE7>": 3}, "merges": [["a", "b"]], "byte_fallback": true},
      "added_tokens": [{"id": 4, "content": " ", "lstrip": true, "rstrip": true}, {"id": 5, "content": "s", "single_word": true}],
      "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Replace", "pattern": {"Regex": "\\w?"}, "content": "ab"}]},
      "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[^\\s]b|$"}, "behavior": "MergedWithNext", "invert": true},
      "decoder": {"type": "Strip", "content": "a", "start": 1, "stop": 1}})";
  const std::string rules = "AAQAAAAIAAAAAAAAAAAAAAEZAAAAAACAAgAAgAAAAAAAAAAAAwAAg" +
                            std::string(309, 'A') + "BBHQE" + std::string(187, 'A') + "BlhAE" +
                            std::string(161, 'A') + "gTkC" + std::string(358, 'A') + "DMNAM" +
                            std::string(283, 'A') + "B4eQDDqQA=";
  const std::string unigram =
      R"({"model": {"vocab": [["<unk>", 0], ["▁", -2], ["é", -3], ["ft", -3.5], ["<0x54>", 0]], "unk_id": 0, "byte_fallback": true},
      "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
      "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Metaspace", "replacement": "▁"}]},
      "normalizer": {"type": "Precompiled", "precompiled_charsmap": ")" +
      rules + R"("}})";
  return {
      {"safetensors", parse_file, {sample("io/data/checkpoint_v1.safetensors")}},
      {"gguf",
       parse_gguf,
       {small_gguf().str(),
        small_gguf().part(0, 1, 2).key("general.alignment", GgufBytes::u32, raw_bytes(32)).str()}},
      {"npy",
       parse_file,
       {sample("io/data/fortran.npy"), sample("io/data/big_endian.npy"),
        sample("io/data/version_3.npy")}},
      {"zip",
       parse_file,
       {sample("io/data/stored.npz"), sample("io/data/compressed.npz"),
        sample("io/data/tensor.pt")}},
      {"legacy", parse_file, {sample("io/data/legacy.pt"), sample("io/data/legacy_module.pt")}},
      {"pickle",
       parse_pickle,
       {pickle_in("io/data/protocol_2.pt"), pickle_in("io/data/protocol_4.pt")}},
      {"index",
       parse_index,
       {R"({"metadata": {"total_size": [1, 2.5, null]}, "weight_map": {"a": "b", "c": "d"}})"}},
      {"tokenizer",
       parse_tokenizer,
       {stages + text, unigram + text + "A\x01 e\u0301",
        sample("models/data/gpt2/tokenizer.json") + text,
        sample("models/data/bert/tokenizer.json") + text,
        sample("models/data/llama/tokenizer.json") + text}},
      {"sentence_piece",
       parse_sentence_piece,
       {sample("models/data/vocabularies/t5.model"), sample("models/data/vocabularies/bpe.model")}},
      {"bare_vocabulary",
       parse_bare_vocabulary,
       {"[UNK]\r\n[CLS]\n[SEP]\nthe\ns\n##e\n##p \n织\n",
        R"({"T": 0, "h": 1, "Ġ": 2, "ĠT": 3, "ĠTh": 4})" + std::string(1, '\0') +
            "#version: 0.2\nĠ T\r\nĠT h\n"}},
      {"vocabulary",
       parse_vocabulary,
       {bytes_of(byte_level_vocabulary()), bytes_of(sentence_piece_vocabulary()),
        bytes_of(gemma4_vocabulary())}},
      {"chat_template",
       parse_chat_template,
       {R"({%- macro show(v, n=1) -%}{% for k, x in v|items if k != 'a' recursive %}
          {{- k ~ loop.index }}{{ loop(x|items) if x is mapping else x|tojson(indent=n) }}
          {% else %}{{ caller(*varargs) }}{% endfor %}{% endmacro %} {# a #}{% raw %}{{{% endraw %}
          {% set ns = namespace(s='', l=[]) %}{% for m in messages[::-1] %}
          {% if not m.content %}{% continue %}{% elif 0 < loop.length <= 2 %}
          {% set ns.s | trim %}{{ m['content'] }}{% endset %}{% set ns.l = ns.l + [m] %}{% endif %}
          {% endfor %}{% call(a=0) show({}) %}{{ ns }}{% endcall %}{{ show(tools.0) }})",
        R"({% set c = messages[0].content %}{{ c.split(',', 1)[-1].strip()[1:-2]|title|indent(2) }}
          {{ '%-5s%03d%.1e' % (c, 7 // -2, 2 ** 0.5) }}{{ '{0[1]!r:é^9}{a:,.2f}'.format(c, a=1e3) }}
          {{ c.replace('', '\u00e9').rfind('t', 2) }}{{ c|e|truncate(9) }}{{ '0x1f'|int(0, 16) }}
          {{ c|unique|batch(3, 'x')|map('join')|sort|groupby(0) }}{{ strftime_now('%-d %b') }}
          {{ range(9)|reject('odd')|slice(2)|list }}{{ 2.55|round(1) }}{{ cycler(1, 2).next() }})"}},
      {"image",
       parse_image,
       {sample("models/data/images/turned_6.jpg"), sample("models/data/images/turned.png"),
        sample("models/data/images/xmp_attribute.jpg"),
        sample("models/data/images/raw_profile.png")}},
#ifdef WEFT_HAS_ONNX
      {"onnx", parse_onnx, {onnx_bytes::classifier().file(), onnx_tensors(), onnx_subgraphs()}},
#endif
  };
}

}  // namespace weft::test
