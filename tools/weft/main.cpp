// The weft program. CLI11 is slow to compile, so only this file includes it.

#include <CLI/CLI.hpp>

#include <charconv>
#include <exception>
#include <iostream>

#include <weft/os.h>

#include "commands.h"
#include "console.h"

namespace {

constexpr int failure = 1;
constexpr int misuse = 2;

/// What the command line fills in.
struct Arguments {
  ModelArguments model;
  GenerateArguments generation;
  TranscribeArguments transcribe;
  ChatArguments chat;
  PerplexityArguments perplexity;
  BulkArguments bulk;
  ClassifyArguments classify;
  RerankArguments rerank;
  AnswerArguments answer;
  RunArguments run;
  std::string input;
  std::string output;
  std::string dtype;
  std::string format = "q4_k";
  std::string aggregation = "simple";
  bool embeds_texts = false;
  std::vector<std::string> literal;  ///< What follows `--`, for a command that takes the rest.
};

/// CLI11's own reading would take "010" for 8, and wrap a negative seed around.
template <class Number, class Target>
void add_number(CLI::App* command, const std::string& name, Target& target,
                const std::string& help) {
  const auto read = [name, &target](const std::string& text) {
    Number number = 0;
    const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (status != std::errc() || end != text.data() + text.size() || text.starts_with('-')) {
      throw CLI::ValidationError(name, "'" + text + "' is not a " +
                                           (std::is_integral_v<Number> ? "whole " : "") +
                                           "number from 0 up");
    }
    target = number;
  };
  command->add_option_function<std::string>(name, read, help)->type_name("N");
}

/// The arguments after MODEL. As a list of options, a text in brackets would be split at its
/// commas. So these are what CLI11 has left.
std::vector<std::string> rest_of(const CLI::App* command, const Arguments& given) {
  std::vector<std::string> rest = command->remaining();
  const auto mark = std::ranges::find(rest, "--");
  const auto option = std::find_if(rest.begin(), mark, [](const std::string& each) {
    return each.size() > 1 && each[0] == '-' &&
           (each[1] == '-' || std::isalpha(static_cast<unsigned char>(each[1])));
  });
  if (option != mark) throw CLI::ExtrasError({*option});
  if (mark != rest.end()) rest.erase(mark);
  rest.insert(rest.end(), given.literal.begin(), given.literal.end());
  return rest;
}

/// Has a command fill in `given.bulk` and then `run`. Its items are the arguments that the help
/// calls `name`, or lines. `take_first` may remove what comes before them.
void take_items(CLI::App* command, const std::string& name, Arguments& given,
                const std::function<void()>& run,
                const std::function<void(std::vector<std::string>&)>& take_first = {}) {
  BulkArguments& bulk = given.bulk;
  command->set_help_flag("--help", "Print this help message and exit");  // -hello is no -h.
  command
      ->add_option("--input", bulk.input,
                   "Read a " + name + " from each line of this file; - is the standard input")
      ->type_name("FILE");
  command->add_flag("--json", bulk.json, "Print a JSON object on each line");
  command->allow_extras()
      ->footer("At the end comes one " + name +
               " or more. Without any, it reads lines from a pipe.")
      ->callback([=, &given, &bulk] {
        bulk.items = rest_of(command, given);
        if (take_first) take_first(bulk.items);
        if (!bulk.items.empty() && !bulk.input.empty()) throw CLI::ExcludesError("--input", name);
        if (bulk.items.empty() && bulk.input.empty() && weft::os::is_terminal(stdin))
          throw CLI::RequiredError(name);
        run();
      });
}

std::string take_front(std::vector<std::string>& texts, const std::string& name) {
  if (texts.empty()) throw CLI::RequiredError(name);
  std::string first = std::move(texts[0]);
  texts.erase(texts.begin());
  return first;
}

void add_quantize_option(CLI::App* command, ModelArguments& model) {
  command
      ->add_option("--quantize", model.quantize,
                   "Quantize the weights once they are loaded, to q8_0 or another format")
      ->type_name("FORMAT");
}

CLI::App* add_model_command(CLI::App& app, const std::string& name, const std::string& help,
                            ModelArguments& model) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("MODEL", model.name, "A folder, a GGUF file, or a Hugging Face name")
      ->required();
  command->add_option("--revision", model.revision,
                      "The name's branch, tag or commit; by default main");
  if (name == "tokenize") return command;
  command->add_option("--device", model.device,
                      "cpu, the default, one from `weft devices`, or best");
  command->add_option("--dtype", model.dtype, "f32, the default, f16 or bf16");
  command->add_flag("--mmap", model.mmap, "Map the weights, for a model larger than memory");
  return command;
}

void add_sampling_options(CLI::App* command, SamplingArguments& sampling) {
  add_number<double>(command, "--temperature", sampling.temperature,
                     "0 is greedy. That is the default, or 1 with --top-k, --top-p or --min-p");
  add_number<std::int64_t>(command, "--top-k", sampling.top_k, "Sample from so many tokens");
  add_number<double>(command, "--top-p", sampling.top_p,
                     "Sample from the tokens that have this probability together");
  add_number<double>(command, "--min-p", sampling.min_p,
                     "Sample from the tokens that have this share of the highest probability");
  add_number<double>(command, "--repetition-penalty", sampling.repetition_penalty,
                     "By default the model's");
  add_number<std::uint64_t>(command, "--seed", sampling.seed, "By default a new one");
  // One text each time, and so one in brackets is not split at its commas.
  command->add_option("--stop", sampling.stop_strings, "End before this text; it may be repeated")
      ->allow_extra_args(false);
}

void add_chat_command(CLI::App& app, Arguments& given) {
  CLI::App* command =
      add_model_command(app, "chat", "Talk with a model, a message on each line", given.model);
  ChatArguments& chat = given.chat;
  command->add_option_function<std::string>(
      "--system", [&](const std::string& text) { chat.system = text; }, "The system prompt");
  add_number<std::int64_t>(command, "--context", chat.context,
                           "The most tokens of the whole chat; by default the model's");
  add_number<std::int64_t>(command, "--max-tokens", chat.max_tokens,
                           "Of each answer; by default only the context limits it");
  add_sampling_options(command, chat.sampling);
  command->add_flag_function(
      "--thinking,!--no-thinking", [&](std::int64_t votes) { chat.thinking = votes > 0; },
      "Set the template's enable_thinking");
  command->add_option_function<std::string>(
      "--template", [&](const std::string& path) { chat.template_file = path; },
      "A file with a Jinja chat template, in place of the model's");
  command->callback([&] { hold_chat(given.model, given.chat); });
}

void add_perplexity_command(CLI::App& app, Arguments& given) {
  CLI::App* command =
      add_model_command(app, "perplexity", "Measure how well a model predicts a text", given.model);
  PerplexityArguments& perplexity = given.perplexity;
  command->add_option("TEXT_FILE", perplexity.path, "A file, or - for the standard input")
      ->required();
  add_number<std::int64_t>(command, "--context", perplexity.context,
                           "The tokens of each window; by default 512");
  add_number<std::int64_t>(command, "--windows", perplexity.windows, "Stop after so many");
  command->callback([&] { measure_perplexity(given.model, given.perplexity); });
}

CLI::App* add_task_command(CLI::App& app, const std::string& name, const std::string& help,
                           Arguments& given) {
  CLI::App* command = add_model_command(app, name, help, given.model);
  add_quantize_option(command, given.model);
  return command;
}

void add_embed_command(CLI::App& app, Arguments& given) {
  CLI::App* command = add_task_command(
      app, "embed", "Print the embedding of each text or image as a JSON array", given);
  command->add_flag("--texts", given.embeds_texts, "Give CLIP texts, and not images");
  take_items(command, "TEXT or IMAGE", given,
             [&] { embed_items(given.model, given.bulk, given.embeds_texts); });
}

void add_rerank_command(CLI::App& app, Arguments& given) {
  CLI::App* command = add_task_command(
      app, "rerank", "Sort texts by how well they fit the QUERY that follows MODEL", given);
  RerankArguments& rerank = given.rerank;
  add_number<std::int64_t>(command, "--top", rerank.top, "Keep only the best so many");
  command->add_flag("--unsorted", rerank.is_unsorted, "Print each score as soon as it is known")
      ->excludes("--top");
  take_items(
      command, "TEXT", given, [&] { rerank_texts(given.model, given.bulk, rerank); },
      [&](std::vector<std::string>& rest) { rerank.query = take_front(rest, "QUERY"); });
}

void add_classify_command(CLI::App& app, Arguments& given) {
  CLI::App* command = add_task_command(
      app, "classify", "Print the likeliest labels of texts, pairs of texts, or images", given);
  add_number<std::int64_t>(command, "--top", given.classify.top, "So many labels; by default 5");
  command->add_flag("--pairs", given.classify.are_pairs,
                    "Take the texts two at a time, or lines with a tab between two");
  take_items(command, "TEXT or IMAGE", given,
             [&] { classify_items(given.model, given.bulk, given.classify); });
}

void add_tag_command(CLI::App& app, Arguments& given) {
  CLI::App* command =
      add_task_command(app, "tag", "Find names and other labelled parts of texts", given);
  command->add_option("--aggregation", given.aggregation,
                      "How tokens are joined: simple, the default, first, average, max or none");
  take_items(command, "TEXT", given,
             [&] { tag_texts(given.model, given.bulk, given.aggregation); });
}

void add_answer_command(CLI::App& app, Arguments& given) {
  CLI::App* command =
      add_task_command(app, "answer",
                       "Find the answer to the QUESTION that follows MODEL in each context. "
                       "Without one, a line is a question, a tab and a context",
                       given);
  command->add_flag("--allow-no-answer", given.answer.allows_no_answer,
                    "Give an empty answer where the model finds that likelier");
  take_items(
      command, "CONTEXT", given, [&] { answer_questions(given.model, given.bulk, given.answer); },
      [&](std::vector<std::string>& rest) {
        if (!rest.empty()) given.answer.question = take_front(rest, "QUESTION");
      });
}

void add_generate_command(CLI::App& app, Arguments& given) {
  CLI::App* command = add_task_command(
      app, "generate", "Continue a text, or with T5 or BART translate or summarize it", given);
  GenerateArguments& generation = given.generation;
  BulkArguments& prompts = given.bulk;
  CLI::Option* prompt = command->add_option_function<std::string>(
      "PROMPT", [&](const std::string& text) { prompts.items = {text}; },
      "The text, or - for the standard input");
  command
      ->add_option("--input", prompts.input,
                   "Read a PROMPT from each line of this file; - is the standard input")
      ->type_name("FILE")
      ->excludes(prompt);
  command->add_flag("--json", prompts.json, "Print a JSON object on each line");
  add_number<std::int64_t>(command, "--max-tokens", generation.max_tokens,
                           "By default 128; for T5 and BART the model's, or 256");
  add_number<std::int64_t>(command, "--min-tokens", generation.min_tokens,
                           "By default the model's");
  add_sampling_options(command, generation.sampling);
  add_number<std::int64_t>(command, "--beams", generation.beams,
                           "Search so many texts for the likeliest; by default the model's number");
  add_number<double>(command, "--length-penalty", generation.length_penalty,
                     "The higher it is, the more a beam search prefers long texts");
  add_number<std::int64_t>(command, "--no-repeat-ngram-size", generation.no_repeat_ngram_size,
                           "Let no run of so many tokens come twice");
  command->add_flag("--truncate", generation.truncate,
                    "Drop the end of a text that is too long for T5 or BART");
  command->callback([&] {
    if (prompts.items.empty() && prompts.input.empty()) throw CLI::RequiredError("PROMPT");
    generate_text(given.model, prompts, generation);
  });
}

void add_transcribe_command(CLI::App& app, Arguments& given) {
  CLI::App* command = add_task_command(
      app, "transcribe", "Write down the speech in WAV, FLAC, Ogg or MP3 files", given);
  TranscribeArguments& speech = given.transcribe;
  command->add_option_function<std::string>(
      "--language", [&](const std::string& name) { speech.language = name; },
      "The one that is spoken, such as de; by default it is found");
  command->add_flag("--translate", speech.translate, "Write in English, whatever is spoken");
  command->add_flag("--timestamps", speech.timestamps, "Give each phrase with its times");
  command->add_option("--format", speech.format, "text, the default, or subtitles: srt or vtt");
  add_number<std::int64_t>(command, "--beams", speech.beams, "Search so many texts; by default 1");
  command->add_option("--prompt", speech.prompt, "A text to take names and spellings from");
  take_items(command, "FILE", given, [&] {
    // A pipe may hold a recording as well as a list of them.
    if (given.bulk.items.empty() && given.bulk.input.empty()) throw CLI::RequiredError("FILE");
    transcribe_files(given.model, given.bulk, speech);
  });
  command->footer("At the end comes one FILE or more; - is the standard input.");
}

void add_model_commands(CLI::App& app, Arguments& given) {
  add_generate_command(app, given);
  add_chat_command(app, given);
  add_perplexity_command(app, given);
  add_embed_command(app, given);
  add_rerank_command(app, given);
  add_classify_command(app, given);
  add_tag_command(app, given);
  add_answer_command(app, given);
  add_transcribe_command(app, given);

  CLI::App* tokenize =
      add_model_command(app, "tokenize", "Print a text's ids as a JSON array", given.model);
  tokenize->add_option("TEXT", given.input, "The text, or - for the standard input")->required();
  tokenize->callback([&] { tokenize_text(given.model, given.input); });
}

void add_file_commands(CLI::App& app, Arguments& given) {
  CLI::App* inspect =
      app.add_subcommand("inspect", "List the tensors of a file, or describe an ONNX model");
  inspect
      ->add_option("FILE", given.input,
                   "safetensors, an index of shards, GGUF, .npy, .npz, .pt, .bin or .onnx")
      ->required();
  inspect->callback([&] {
#ifdef WEFT_HAS_ONNX
    // Such a file starts with no mark of its kind.
    if (CLI::detail::to_lower(given.input).ends_with(".onnx"))
      return inspect_onnx_model(given.input);
#endif
    inspect_file(given.input);
  });

  CLI::App* convert = app.add_subcommand("convert", "Rewrite a file of tensors");
  convert->add_option("IN", given.input, "Any file of tensors that inspect takes")->required();
  convert->add_option("OUT", given.output, ".safetensors, .safetensors.index.json, .npz or .npy")
      ->required();
  convert->add_option("--dtype", given.dtype,
                      "f16, bf16, f32 or f64, for the floating-point tensors");
  convert->callback([&] { convert_file(given.input, given.output, given.dtype); });
}

void add_quantize_command(CLI::App& app, Arguments& given) {
  CLI::App* command = app.add_subcommand("quantize", "Write a language model as a GGUF file");
  command->add_option("MODEL", given.model.name, "A folder, or a Hugging Face name")->required();
  command->add_option("OUT", given.output, "The GGUF file")->required();
  command->add_option("--format", given.format,
                      "q4_k, the default, q2_k to q6_k, q4_0, q4_1, q5_0, q5_1, q8_0, iq4_nl, "
                      "iq4_xs, mxfp4, f16, bf16 or f32");
  command->add_option("--revision", given.model.revision,
                      "The name's branch, tag or commit; by default main");
  command->callback([&] { quantize_model(given.model, given.output, given.format); });
}

#ifdef WEFT_HAS_ONNX
void add_run_command(CLI::App& app, RunArguments& run) {
  CLI::App* command = app.add_subcommand("run", "Run an ONNX model");
  command->add_option("MODEL", run.model, "The .onnx file")->required();
  CLI::Option* inputs = command->add_option(
      "INPUTS", run.inputs, "A file of tensors, such as .npz or .safetensors; by default made up");
  command->add_option("-o,--output", run.outputs,
                      "Write the outputs to this .npz or .safetensors file");
  command
      ->add_option("--axis", run.axes,
                   "NAME=SIZE, for an axis of inputs that are made up; by default 1")
      ->allow_extra_args(false)
      ->excludes(inputs);
  command->add_option("--device", run.device, "cpu, the default, one from `weft devices`, or best");
  add_number<std::int64_t>(command, "--time", run.timed_runs, "Time so many further runs");
  command->add_flag("--profile", run.profile, "Show where the time of a further run goes");
  command->add_flag("--explain", run.explain, "List the kernels of its plans");
  command->callback([&] { run_onnx_model(run); });
}
#endif

/// The library lists what does not fit on indented lines.
void report(std::string message) {
  for (std::size_t at = 0; (at = message.find("\n  ", at)) != std::string::npos;)
    message.replace(at, 3, "; ");
  if (const std::size_t cut = message.find(", ", 1000); cut != std::string::npos)
    message.replace(cut, message.size(), ", and more");
  std::cerr << "weft: " << on_one_line(message) << '\n';
}

int run(int argc, char** argv) {
  CLI::App app(
      "Runs pretrained models, handles files of tensors, and shows this machine's devices.",
      "weft");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.require_subcommand(0, 1);
  Arguments given;
  add_model_commands(app, given);
  add_file_commands(app, given);
  add_quantize_command(app, given);
#ifdef WEFT_HAS_ONNX
  add_run_command(app, given.run);
#endif
  app.add_subcommand("devices", "List the devices, and mark the one that Device::best() gives")
      ->callback(list_devices);

  CLI::App* cache = app.add_subcommand("cache", "Look after the disk cache of compiled kernels");
  cache->require_subcommand(0, 1);
  cache->add_subcommand("info", "Show its folder and its size")->callback(show_cache);
  cache->add_subcommand("clear", "Remove its entries")->callback(clear_cache);

  // Once a command has its MODEL, CLI11 would end it at a `--`.
  if (argc > 3 && !app.get_subcommands([&](const CLI::App* command) {
                        return command->check_name(argv[1]) && command->get_allow_extras();
                      })
                       .empty()) {
    char** const mark = std::find(argv + 3, argv + argc, std::string_view("--"));
    if (mark != argv + argc) given.literal.assign(mark + 1, argv + argc);
    argc = static_cast<int>(mark - argv);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    report(error.what() + std::string("; see --help"));
    return misuse;
  }
  // Checked here since CLI11 would report a misspelt command only as a missing one.
  if (app.get_subcommands().empty() || (cache->parsed() && cache->get_subcommands().empty())) {
    std::cerr << app.help();
    return misuse;
  }
  print_now("");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::bad_alloc&) {
    report("out of memory");
  } catch (const std::exception& error) {
    report(error.what());
  }
  return failure;
}
