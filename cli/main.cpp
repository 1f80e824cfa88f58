#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

#include "cli/commands.h"
#include "graphkiln/model.h"

namespace kiln::cli {
namespace {

// A flag that may be repeated, with one value each time, so that it never swallows the model.
CLI::Option* add_list(CLI::App& app, const char* flag, std::vector<std::string>& values,
                      const char* form, const char* help) {
  return app.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

void add_model_flags(CLI::App& app, ModelArguments& model) {
  app.add_option("model", model.path, "The model's file, or a SavedModel's folder")
      ->required()
      ->type_name("FILE");
  app.add_option("--target", model.target, "cpu (the default), or ref")->type_name("NAME");
  app.add_option("--threads", model.threads, "Default: all that the process may use");
  app.add_option("--max-isa", model.max_isa, "On x86, use at most sse4, avx2 or avx512")
      ->type_name("NAME");
  add_list(app, "--input-shape", model.input_shapes, "NAME=1,3,h,w",
           "An input's shape, in place of the declared one");
  add_list(app, "--input-names", model.input_names, "A,B", "Cut the graph: start at these tensors")
      ->delimiter(',');
  add_list(app, "--output-names", model.output_names, "A,B", "Cut the graph: end at these tensors")
      ->delimiter(',');
  app.add_option("--signature", model.signature, "Of a SavedModel, if not its default")
      ->type_name("NAME");
}

void add_input_flags(CLI::App& app, InputArguments& inputs) {
  add_list(app, "-i,--input", inputs.files, "[NAME=]FILE",
           "A .npy, .npz or image file; other inputs are generated");
  add_list(app, "--size", inputs.sizes, "NAME=N",
           "A symbolic size, for images and generated inputs");
  app.add_option("--scale", inputs.scale,
                 "Multiplies pixels of 0 to 255 (default: 1/255, or 1 for an integer input)");
  app.add_option("--seed", inputs.seed, "For generated inputs (default: 0)");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  const auto command = [&](const char* name, void (*run)(const Arguments&), const char* help) {
    return app.add_subcommand(name, help)->callback([run, &arguments] { run(arguments); });
  };
  CLI::App* run = command("run", run_command, "Run a model, and summarise or save its outputs");
  CLI::App* read = command("read", read_command, "Print the graph after a stage of compilation");
  CLI::App* params = command("params", params_command, "List a model's inputs and outputs");
  CLI::App* perf = command("perf", perf_command, "Time a model, and each of its kernels");
  CLI::App* verify = command("verify", verify_command, "Compare a target's outputs with ref's");
  command("ops", ops_command, "List the supported operators")
      ->add_flag("--markdown", arguments.markdown, "Print tables, with the first opset of each");

  for (CLI::App* each : {run, read, params, perf, verify}) add_model_flags(*each, arguments.model);
  for (CLI::App* each : {run, read, perf, verify}) add_input_flags(*each, arguments.inputs);
  for (CLI::App* each : {run, perf}) {
    each->add_option("-n,--iterations", arguments.iterations, "How many runs to time")
        ->check(CLI::Range(1, 100'000'000).description(""));
  }
  for (CLI::App* each : {run, perf, verify}) {
    each->add_flag("--exhaustive-tune", arguments.exhaustive_tune,
                   "First time each layer's variants, and remember the winners");
  }
  run->add_option("-o,--output", arguments.output, "Write the outputs to this .npz file")
      ->type_name("FILE");
  run->add_option("--top", arguments.top, "How many of the largest elements to show (default: 5)")
      ->check(CLI::Range(0, 1'000'000).description(""));
  read->add_option("--stage", arguments.stage, "import, simplify, or fuse (the default)")
      ->type_name("NAME");
  read->add_flag("--graphviz", arguments.graphviz, "Print for Graphviz, not as text");
  verify->add_option("--tolerance", arguments.tolerance,
                     "As a share of an output's largest magnitude (default for f32: 0.001)");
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
    app.parse(argc, argv);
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
    return report("name a command: run, read, params, perf, verify or ops; see --help");
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return report("cannot write the output");
  return 0;
}
