#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/nearest.h"
#include "cli/commands.h"
#include "cli/open.h"
#include "graphkiln/model.h"

namespace kiln::cli {
namespace {

// A flag that may be repeated, with one value each time, so that it never swallows the model.
CLI::Option* add_list(CLI::App& app, const char* flag, std::vector<std::string>& values,
                      const char* form, const char* help) {
  return app.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

// A flag that stands for one value of `setting`.
void add_choice(CLI::App& app, const char* flag, std::optional<std::string>& setting,
                const char* value, const char* help) {
  const auto choose = [&setting, flag, value] {
    if (setting && setting != value)
      fail("{} contradicts another flag, which asks for {}", flag, *setting);
    setting = value;
  };
  app.add_flag_callback(flag, choose, help);
}

void add_dim_flags(CLI::App& app, DimArguments& dims) {
  app.add_option("--batch", dims.batch, "The value of each symbolic size that no other flag names")
      ->check(CLI::Range(1, 1'000'000'000).description(""));
  app.add_option("--input-dim", dims.input_dims, "An input's sizes")->type_name("@NAME 1 3 224");
  app.add_option("--dyn-input-dim", dims.dyn_input_dims, "An input's sizes, of which some vary")
      ->type_name("@NAME '[{min:1,max:4},3]'");
  app.add_option("--dim-param", dims.dim_params, "A symbolic size's value or range")
      ->type_name("@NAME N");
  app.add_option("--default-dyn-dim", dims.default_dyn_dim, "The range of other symbolic sizes")
      ->type_name("'{min:1,max:4}'");
}

void add_model_flags(CLI::App& app, ModelArguments& model) {
  app.add_option("model", model.path, "The model's file, a SavedModel's folder, or a .kiln file")
      ->required()
      ->type_name("FILE");
  app.add_option("--target", model.target, "cpu (the default), gpu, cuda, opencl or ref")
      ->type_name("NAME");
  add_choice(app, "--cpu", model.target, "cpu", "--target cpu");
  add_choice(app, "--gpu", model.target, "gpu", "--target gpu");
  add_choice(app, "--ref", model.target, "ref", "--target ref");
  app.add_option("--device", model.device, "Its number in `graphkiln devices` (default: the best)");
  add_choice(app, "--fp16", model.precision, "f16", "Permit computing in f16");
  add_choice(app, "--bf16", model.precision, "bf16", "Permit computing in bf16");
  app.add_option("--threads", model.threads, "Default: all that the process may use");
  app.add_option("--memory-limit", model.memory_limit, "Such as 2GiB (default: all there is)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("BYTES");
  app.add_option("--max-isa", model.max_isa, "On x86, use at most sse4, avx2 or avx512")
      ->type_name("NAME");
  add_list(app, "--input-shape", model.input_shapes, "NAME=1,3,h,w",
           "An input's shape, in place of the declared one");
  add_list(app, "--input-names", model.input_names, "A,B", "Cut the graph: start at these tensors")
      ->delimiter(',');
  add_list(app, "--output-names", model.output_names, "A,B", "Cut the graph: end at these tensors")
      ->delimiter(',');
  app.add_option("--signature", model.signature,
                 "Of a SavedModel or a .tflite file, if not its default")
      ->type_name("NAME");
  add_dim_flags(app, model.dims);
  app.add_flag("--onnx,--tf,--migraphx")->description("No effect: the format is told by content");
  app.add_flag("--enable-offload-copy")
      ->description("No effect: inputs and outputs are always copied");
}

void add_shaping_flags(CLI::App& app, InputArguments& inputs) {
  add_list(app, "--size", inputs.sizes, "NAME=N",
           "A symbolic size, for images and generated inputs");
  app.add_option("--fill0", inputs.zeros, "Fill these inputs with 0")->type_name("NAME");
  app.add_option("--fill1", inputs.ones, "Fill these inputs with 1")->type_name("NAME");
  app.add_option("--scale", inputs.scale,
                 "Multiplies pixels of 0 to 255 (default: 1/255, or 1 for an integer input)");
}

void add_input_flags(CLI::App& app, InputArguments& inputs) {
  add_list(app, "-i,--input", inputs.files, "[NAME=]FILE",
           "A .npy, .npz or image file; other inputs are generated");
  add_shaping_flags(app, inputs);
  app.add_option("--seed", inputs.seed, "For generated inputs (default: 0)");
}

void add_quantize_flags(CLI::App& app, Arguments& arguments) {
  QuantizeArguments& quantize = arguments.quantize;
  add_model_flags(app, arguments.model);
  app.add_option("samples", quantize.folder, "A folder with a .npz, .npy or image for each sample")
      ->required()
      ->type_name("FOLDER");
  add_shaping_flags(app, arguments.inputs);
  app.add_option("--estimator", quantize.estimator,
                 "Of ranges: minmax, percentile or mse (default)")
      ->type_name("NAME");
  app.add_option("--percentile", quantize.percentile, "What that estimator keeps (default: 99.99)");
  app.add_option("--max-error", quantize.max_error,
                 "Of the outputs, met by leaving layers in float (default: 0.1; inf for none)");
  add_list(app, "--operators", quantize.operators, "A,B", "conv, matmul, or both (the default)")
      ->delimiter(',');
  app.add_option("-o,--output", arguments.output, "Save the quantised model to this .kiln file")
      ->type_name("FILE");
}

void refuse_to_overwrite_model(const Arguments& arguments) {
  for (const std::string& path : {arguments.output, arguments.json, arguments.trace}) {
    std::error_code missing;
    if (std::filesystem::equivalent(path, arguments.model.path, missing)) {
      fail("{} is the model itself; name another file to write", path);
    }
  }
}

void check_model_to_save(std::string_view command, const Arguments& arguments) {
  const bool saves_model = command == "run" ? arguments.binary : command != "read";
  if (!saves_model || arguments.output.empty()) return;
  if (!has_saved_model_suffix(arguments.output)) {
    fail("-o {}: this writes a saved model, which is graphkiln's own format; end its name in .kiln",
         arguments.output);
  }
  if (arguments.int8 && arguments.inputs.files.empty()) {
    fail(
        "--int8 would save a model that is calibrated on noise; give a real sample with -i, or a "
        "folder of them to `graphkiln quantize`");
  }
}

void add_output_flags(CLI::App& app, Arguments& arguments, const char* help) {
  CLI::Option* output = app.add_option("-o,--output", arguments.output, help)->type_name("FILE");
  app.add_flag("--binary", arguments.binary, "Make -o save the compiled model")->needs(output);
}

void add_commands(CLI::App& app, Arguments& arguments) {
  const auto command = [&](const char* name, void (*run)(const Arguments&), const char* help) {
    return app.add_subcommand(name, help)->callback([name, run, &arguments] {
      refuse_to_overwrite_model(arguments);
      check_model_to_save(name, arguments);
      run(arguments);
    });
  };
  CLI::App* run = command("run", run_command, "Run a model, and summarise or save its outputs");
  CLI::App* compile = command("compile", compile_command, "Compile a model, and save it");
  CLI::App* read = command("read", read_command, "Print the graph after a stage of compilation");
  CLI::App* params = command("params", params_command, "List a model's inputs and outputs");
  CLI::App* time = command("time", time_command, "Time a model");
  CLI::App* perf = command("perf", perf_command, "Time a model, and each of its kernels");
  CLI::App* verify = command("verify", verify_command, "Compare a target's outputs with ref's");
  add_quantize_flags(
      *command("quantize", quantize_command, "Calibrate a model for int8, and save it"), arguments);
  command("ops", ops_command, "List the supported operators")
      ->add_flag("--markdown", arguments.markdown, "Print tables, with the first opset of each");
  command("devices", devices_command, "List the devices of the GPU targets")
      ->add_flag("--check", arguments.check, "Run the self-test on each, and fail if any does");
  app.add_subcommand("help", "List the commands, or with `help COMMAND` its flags");

  for (CLI::App* each : {run, compile, read, params, time, perf, verify}) {
    add_model_flags(*each, arguments.model);
    if (each != params) add_input_flags(*each, arguments.inputs);
    if (each != read)
      each->add_flag("-O,--optimize")->description("No effect: a model is always optimised");
  }
  for (CLI::App* each : {run, time, perf}) {
    each->add_option("-n,--iterations", arguments.iterations, "How many runs to time")
        ->check(CLI::Range(1, 100'000'000).description(""));
  }
  for (CLI::App* each : {run, compile, time, perf, verify}) {
    each->add_flag("--exhaustive-tune", arguments.exhaustive_tune,
                   "First time each layer's variants, and remember the winners");
    each->add_flag("--int8", arguments.int8, "Quantise, calibrating on this run's inputs alone");
    each->add_option("--timeout", arguments.timeout, "Stop a run that takes longer")
        ->type_name("SECONDS");
  }
  for (CLI::App* each : {compile, time, perf}) {
    add_output_flags(*each, arguments, "Save the compiled model to this .kiln file");
  }
  add_output_flags(*run, arguments, "Write the outputs to this .npz file");
  perf->add_flag("--all", arguments.all_kernels, "List every kernel, not the ten largest");
  perf->add_option("--json", arguments.json, "Write the figures as JSON")->type_name("FILE");
  perf->add_option("--trace", arguments.trace, "Write a trace for Perfetto")->type_name("FILE");
  run->add_option("--top", arguments.top, "How many of the largest elements to show (default: 5)")
      ->check(CLI::Range(0, 1'000'000).description(""));
  CLI::Option* stage =
      read->add_option("--stage", arguments.stage, "import, simplify, or fuse (the default)")
          ->type_name("NAME");
  read->add_flag_callback(
          "-O,--optimize", [&] { arguments.stage = "simplify"; }, "--stage simplify")
      ->excludes(stage);
  read->add_flag("-g,--graphviz", arguments.graphviz, "Print for Graphviz, not as text");
  read->add_option("-o,--output", arguments.output, "Write to this file")->type_name("FILE");
  verify->add_flag("--bisect", arguments.bisect,
                   "If they differ, name the first rewrite or kernel that is to blame");
  verify->add_option("--tolerance", arguments.tolerance,
                     "As a share of an output's largest magnitude (default for f32: 0.001)");
}

void check_command(const CLI::App& app, const std::string& word) {
  std::vector<std::string_view> names;
  for (const CLI::App* command : app.get_subcommands({})) names.emplace_back(command->get_name());
  if (word.starts_with('-') || std::ranges::count(names, word) > 0) return;
  const std::optional<std::string_view> meant = likely_meant(word, names);
  fail("there is no command \"{}\"; {}", word,
       meant ? format("did you mean \"{}\"?", *meant) : "`graphkiln help` lists them");
}

void parse(CLI::App& app, std::vector<std::string> words) {
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (!words.empty()) check_command(app, words[0]);
  std::ranges::reverse(words);  // as CLI11 takes them
  app.parse(std::move(words));
}

int report(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "graphkiln: %s\n", message.c_str());
  return 1;
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  using kiln::cli::report;
  kiln::cli::Arguments arguments;
  CLI::App app("Compiles a neural network to fused machine code, and runs it.", "graphkiln");
  app.set_version_flag("--version", std::string(graphkiln::version()));
  app.require_subcommand(0, 1);
  kiln::cli::add_commands(app, arguments);
  try {
    kiln::cli::parse(app, {argv + 1, argv + argc});
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::Error& error) {
    return report(std::string(error.what()) + "; see --help");
  } catch (const std::bad_alloc&) {
    return report("out of memory");
  } catch (const std::exception& error) {
    return report(error.what());
  }
  if (app.get_subcommands().empty()) {
    return report("name a command, such as run, compile or perf; see --help");
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return report("cannot write the output");
  return 0;
}
