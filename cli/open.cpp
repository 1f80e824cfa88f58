#include "cli/open.h"

#include "api/debug.h"
#include "base/error.h"
#include "base/progress.h"
#include "cli/dims.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

graphkiln::Dim parse_dim(std::string_view text, const std::string& setting) {
  if (const std::optional<int64_t> number = parse_integer(text)) return *number;
  // Taking "1x3" for a name would hide the mistake.
  if (text.empty() || text.find_first_of("0123456789-+.[(") == 0) {
    fail("--input-shape {}: \"{}\" is no number or name; write sizes as in 1,3,height,width",
         setting, text);
  }
  return std::string(text);
}

graphkiln::Options to_options(const ModelArguments& arguments) {
  graphkiln::Options options{.target = arguments.target.value_or("cpu"),
                             .threads = arguments.threads,
                             .precision = arguments.precision.value_or("f32"),
                             .inputs = arguments.input_names,
                             .outputs = arguments.output_names,
                             .max_isa = arguments.max_isa,
                             .signature = arguments.signature,
                             .device = arguments.device,
                             .memory_limit = arguments.memory_limit};
  for (const std::string& setting : arguments.input_shapes) {
    const auto [input, sizes] = parse_setting(setting, "--input-shape", "images=1,3,height,width");
    std::vector<graphkiln::Dim> shape;
    for (const std::string_view size : split_list(sizes)) shape.push_back(parse_dim(size, setting));
    options.input_shapes[input] = std::move(shape);
  }
  if (const DimFlags dims(arguments.dims); !dims.empty()) {
    dims.apply(graphkiln::debug::declared_inputs(arguments.path, options), options);
  }
  return options;
}

[[noreturn]] void refuse_for_saved(const std::string& path, const char* what) {
  fail("{}: a saved model does not take {}; use the file that it was compiled from", path, what);
}

void refuse_compile_flags(const ModelArguments& arguments) {
  const auto refuse_if = [&](bool is_given, const char* flag) {
    if (is_given) refuse_for_saved(arguments.path, flag);
  };
  refuse_if(arguments.precision.has_value(), "--fp16 or --bf16");
  refuse_if(arguments.max_isa.has_value(), "--max-isa");
  refuse_if(!arguments.input_shapes.empty(), "--input-shape");
  refuse_if(!arguments.input_names.empty(), "--input-names");
  refuse_if(!arguments.output_names.empty(), "--output-names");
  refuse_if(!arguments.signature.empty(), "--signature");
}

}  // namespace

ModelFile::ModelFile(const ModelArguments& arguments)
    : path_(arguments.path),
      load_options_{arguments.target, arguments.device, arguments.threads, arguments.memory_limit} {
  if (graphkiln::debug::is_saved_model(path_)) {
    // Or a download that calls itself model.onnx could run any machine code.
    if (!has_saved_model_suffix(path_)) {
      fail(
          "{} is a saved model, which holds machine code; if you trust it, rename it to end in "
          ".kiln",
          path_);
    }
    refuse_compile_flags(arguments);
  } else {
    options_ = to_options(arguments);
  }
}

const graphkiln::Options& ModelFile::options() const {
  if (!options_) refuse_for_saved(path_, "`read` or --exhaustive-tune");
  return *options_;
}

graphkiln::Model ModelFile::open() const {
  graphkiln::Model model = [&] {
    const Progress progress(options_ ? "compiling" : "loading");
    return options_ ? graphkiln::compile(path_, *options_) : graphkiln::load(path_, load_options_);
  }();
  if (options_ && model.precision() == "f32" && options_->precision != "f32") {
    note("target \"{}\" has no {} here, so the model runs in f32", options_->target,
         options_->precision);
  }
  return model;
}

graphkiln::Model ModelFile::open_on_ref() const {
  ModelFile file = *this;
  file.load_options_ = {.target = "ref", .memory_limit = load_options_.memory_limit};
  if (file.options_) {
    file.options_->target = "ref";
    file.options_->precision = "f32";
    file.options_->device.reset();
  }
  return file.open();
}

bool has_saved_model_suffix(std::string_view path) {
  return path.ends_with(".kiln") || path.ends_with(".mxr");
}

void save_model(const graphkiln::Model& model, const std::string& path) {
  if (path.empty()) return;
  {
    const Progress progress("saving");
    model.save(path);
  }
  print("saved to {}", path);
}

}  // namespace kiln::cli
