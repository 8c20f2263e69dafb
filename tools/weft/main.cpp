// The weft program. CLI11 is slow to compile, so only this file includes it.

#include <CLI/CLI.hpp>

#include <charconv>
#include <exception>
#include <iostream>

#include "commands.h"
#include "console.h"

namespace {

constexpr int failure = 1;
constexpr int misuse = 2;

/// What the command line fills in.
struct Arguments {
  ModelArguments model;
  GenerateArguments generation;
  ChatArguments chat;
  PerplexityArguments perplexity;
  RunArguments run;
  std::string input;
  std::string output;
  std::string dtype;
  std::string format = "q4_k";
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

/// As a list of options, a text in brackets would be split at its commas. So these are what is
/// left.
void take_the_rest(CLI::App* command, const std::string& name, const Arguments& given,
                   const std::function<void(const std::vector<std::string>&)>& run) {
  command->set_help_flag("--help", "Print this help message and exit");  // -hello is no -h.
  command->allow_extras()
      ->footer("After MODEL comes one " + name + " or more.")
      ->callback([=, &given] {
        std::vector<std::string> rest = command->remaining();
        const auto mark = std::ranges::find(rest, "--");
        const auto option = std::find_if(rest.begin(), mark, [](const std::string& each) {
          return each.size() > 1 && each[0] == '-' &&
                 (each[1] == '-' || std::isalpha(static_cast<unsigned char>(each[1])));
        });
        if (option != mark) throw CLI::ExtrasError({*option});
        if (mark != rest.end()) rest.erase(mark);
        rest.insert(rest.end(), given.literal.begin(), given.literal.end());
        if (rest.empty()) throw CLI::RequiredError(name);
        run(rest);
      });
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

void add_model_commands(CLI::App& app, Arguments& given) {
  CLI::App* generate = add_model_command(app, "generate", "Continue a text", given.model);
  GenerateArguments& generation = given.generation;
  generate->add_option("PROMPT", generation.prompt, "The text, or - for the standard input")
      ->required();
  add_number<std::int64_t>(generate, "--max-tokens", generation.max_tokens, "By default 128");
  add_sampling_options(generate, generation.sampling);
  generate->callback([&] { generate_text(given.model, given.generation); });
  add_chat_command(app, given);
  add_perplexity_command(app, given);

  take_the_rest(
      add_model_command(app, "embed", "Print each text's embedding as a JSON array", given.model),
      "TEXT", given, [&](const auto& texts) { embed_texts(given.model, texts); });

  CLI::App* tokenize =
      add_model_command(app, "tokenize", "Print a text's ids as a JSON array", given.model);
  tokenize->add_option("TEXT", given.input, "The text, or - for the standard input")->required();
  tokenize->callback([&] { tokenize_text(given.model, given.input); });

  take_the_rest(
      add_model_command(app, "classify", "Print the five likeliest labels of JPEG or PNG images",
                        given.model),
      "IMAGE", given, [&](const auto& paths) { classify_images(given.model, paths); });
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
