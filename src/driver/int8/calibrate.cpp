#include "driver/int8/calibrate.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/stop.h"
#include "driver/int8/layers.h"
#include "driver/int8/report.h"
#include "driver/int8/statistics.h"
#include "driver/int8/trial.h"
#include "driver/open.h"
#include "driver/packing.h"

namespace kiln::driver {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kSamplesToRank = 8;  // at most, since each layer runs them all

std::span<const float> floats(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.count())};
}

Options for_trials(Options options) {
  options.precision = DType::F32;
  options.calibration.reset();
  options.kernels = std::make_shared<KernelCache>();  // no saved model should hold these kernels
  return options;
}

// The errors of a model's outputs, over any number of samples.
class OutputErrors {
 public:
  explicit OutputErrors(const Ports& outputs) : outputs_(outputs) {}

  // Takes the results of plans. int8 may give a sequence another length.
  void add(const Flattened<Tensor>& got, const Flattened<Tensor>& exact) {
    const std::vector<Tensors> ours = by_output(got);
    const std::vector<Tensors> theirs = by_output(exact);
    for (size_t port = 0; port < theirs.size(); ++port) {
      // Where only the run tells their number, the tensors count as one.
      const bool is_pooled = exact.structures[port].packing != Packing::None;
      if (is_pooled) errors_.try_emplace({port, 0});
      for (size_t i = 0; i < std::max(ours[port].size(), theirs[port].size()); ++i) {
        errors_[{port, is_pooled ? 0 : i}].add(or_empty(ours[port], i, theirs[port]),
                                               or_empty(theirs[port], i, ours[port]));
      }
    }
  }

  std::vector<OutputError> all() const {
    std::vector<OutputError> named;
    named.reserve(errors_.size());
    for (const auto& [place, error] : errors_) named.push_back({outputs_[place.first].name, error});
    return named;
  }

 private:
  static std::vector<Tensors> by_output(const Flattened<Tensor>& results) {
    std::vector<Tensors> outputs;
    Copier on_host;
    unpack(results, on_host)
        .for_each([&](size_t, const Structure&, std::span<const Tensor> tensors) {
          outputs.emplace_back(tensors.begin(), tensors.end());
        });
    return outputs;
  }

  static Tensor or_empty(const Tensors& own, size_t index, const Tensors& other) {
    return index < own.size() ? own[index] : Tensor(other[index].dtype(), Sizes{0});
  }

  const Ports& outputs_;
  std::map<std::pair<size_t, size_t>, RelativeError> errors_;  // by output, and tensor in it
};

class Calibrator {
 public:
  Calibrator(const Model& model, const Samples& samples, const Recipe& recipe)
      : inputs_(model.inputs()),
        outputs_(model.outputs()),
        samples_(samples),
        recipe_(recipe),
        options_(for_trials(model.options())),
        source_(open_model(model.files(), options_.cut, options_.custom_operators)) {}

  Calibration run() {
    Calibration calibration;
    for (const auto& [name, range] : input_ranges()) {
      // An input that was always zero tells nothing of what it can be.
      calibration.layers[name] =
          range.can_be_quantized() ? LayerCalibration{true, range.encoding()} : LayerCalibration{};
    }
    check_has_layers(calibration);
    measure_layers(calibration);

    Trial exact = trial([](Graph&) { return Names(); });
    for_each_run("running in float, sample", exact, [&](const Trial::Results& run) {
      exact_outputs_.push_back({run.tensors, run.structures});
    });
    const std::vector<OutputError> outputs = output_errors(calibration, "running in int8, sample");
    calibration.error = worst_error(outputs);
    const double max_error = recipe_.max_error.value_or(INFINITY);
    Calibration chosen = calibration.error > max_error ? within_budget(calibration) : calibration;
    chosen.note = explain(chosen, calibration, outputs, max_error);
    return chosen;
  }

 private:
  // Comes before each step. One without an activity is part of a larger one.
  void begin(std::string_view activity, size_t done, size_t steps) const {
    check_stop();
    if (activity.empty()) return;
    recipe_.on_progress(activity, static_cast<int64_t>(done), static_cast<int64_t>(steps));
  }

  Trial trial(Trial::Edit edit) const { return {*source_, inputs_, options_, std::move(edit)}; }

  // Its outputs are the values that `probe` gives for each layer, in f32 and under its name.
  Trial probing(const std::function<Values(const Layer&)>& probe) const {
    return trial([this, probe](Graph& graph) {
      Names names;
      Values outputs;
      for (const Layer& layer : simplify_to_layers(graph)) {
        const bool is_conv = layer.product->as<Conv>() != nullptr;
        if (!(is_conv ? recipe_.convolutions : recipe_.matmuls)) continue;
        for (const Value x : probe(layer)) {
          names.push_back(layer.name);
          outputs.push_back(x.dtype() == DType::F32
                                ? x
                                : graph.insert(nullptr, Cast{DType::F32}, {x}, {}).output());
        }
      }
      if (!outputs.empty()) graph.set_outputs(outputs);
      return names;
    });
  }

  void for_each_run(std::string_view activity, Trial& trial,
                    const std::function<void(const Trial::Results&)>& visit) const {
    for (size_t index = 0; index < samples_.size(); ++index) {
      begin(activity, index, samples_.size());
      with_context([&] { return format("sample {}", index); },
                   [&] { visit(trial.run(samples_[index])); });
    }
  }

  std::map<std::string, Range> input_ranges() const {
    Trial inputs = probing([](const Layer& layer) { return Values{layer.product->input(0)}; });
    const auto for_each_input = [&](std::string_view activity, const auto& visit) {
      for_each_run(activity, inputs, [&](const Trial::Results& run) {
        for (size_t i = 0; i < run.names.size(); ++i) {
          check_stop();
          visit(run.names[i], floats(run.tensors[i]));
        }
      });
    };
    std::map<std::string, Range> ranges;
    for_each_input(
        "finding ranges, sample", [&](const std::string& name, std::span<const float> values) {
          with_context([&] { return format("the input of layer \"{}\" is not finite", name); },
                       [&] { ranges[name].add(values); });
        });
    if (recipe_.estimator == Estimator::MinMax) return ranges;

    std::map<std::string, Histogram> histograms;
    for_each_input("making histograms, sample",
                   [&](const std::string& name, std::span<const float> values) {
                     const Range& range = ranges.at(name);
                     if (range.can_be_quantized())
                       histograms.try_emplace(name, range).first->second.add(values);
                   });
    for (const auto& [name, histogram] : histograms) {
      check_stop();
      ranges[name] = recipe_.estimator == Estimator::Percentile
                         ? histogram.percentile_range(recipe_.percentile)
                         : histogram.least_error_range();
    }
    return ranges;
  }

  static void check_has_layers(const Calibration& calibration) {
    if (calibration.layers.empty()) {
      fail(
          "there is nothing to quantise: that takes a convolution or matmul with constant float "
          "weights, outside any loop or branch");
    }
    if (std::ranges::none_of(calibration.layers, [](const auto& x) { return x.second.is_int8; })) {
      fail("the samples give every layer nothing but zeros; calibrate on real inputs");
    }
  }

  void measure_layers(Calibration& calibration) const {
    Trial pairs = probing([&](const Layer& layer) {
      const LayerCalibration& entry = calibration.layers[layer.name];
      if (!entry.is_int8) return Values();
      return Values{quantized_twin(layer, entry.input), layer.product->output()};
    });
    std::map<std::string, RelativeError> errors;
    for_each_run("measuring layers, sample", pairs, [&](const Trial::Results& run) {
      for (size_t i = 0; i < run.names.size(); i += 2) {
        check_stop();
        errors[run.names[i]].add(run.tensors[i], run.tensors[i + 1]);
      }
    });
    for (const auto& [name, error] : errors) calibration.layers[name].error = error.value();
  }

  // On every `step`th sample.
  std::vector<OutputError> output_errors(const Calibration& calibration, std::string_view activity,
                                         size_t step = 1) const {
    Trial quantized = trial([&](Graph& graph) {
      apply_calibration(graph, calibration);
      return Names();
    });
    OutputErrors errors(outputs_);
    for (size_t index = 0; index < samples_.size(); index += step) {
      begin(activity, index, samples_.size());
      const Trial::Results got = with_context([&] { return format("sample {} in int8", index); },
                                              [&] { return quantized.run(samples_[index]); });
      errors.add({got.tensors, got.structures}, exact_outputs_[index]);
    }
    return errors.all();
  }

  double model_error(const Calibration& calibration, size_t step = 1) const {
    return worst_error(output_errors(calibration, {}, step));
  }

  // A layer's own error says little of how far the later ones amplify it, so each is tried alone.
  Names most_harmful_first(const Calibration& calibration) const {
    const size_t step = (samples_.size() + kSamplesToRank - 1) / kSamplesToRank;
    Calibration harms;
    size_t done = 0;
    for (const auto& [name, layer] : calibration.layers) {
      begin("ranking layer", done++, calibration.layers.size());
      if (layer.is_int8) harms.layers[name].error = model_error({.layers = {{name, layer}}}, step);
    }
    return worst_first(harms);
  }

  // Bisects on how many of the worst layers stay in float. The error need not fall with each one,
  // but the result is always one that was measured, or else has no int8 layer at all.
  Calibration within_budget(const Calibration& all_int8) const {
    const Names ranking = most_harmful_first(all_int8);
    const auto sparing = [&](size_t count) {
      Calibration result{.layers = all_int8.layers};
      for (size_t i = 0; i < count; ++i) result.layers[ranking[i]].is_int8 = false;
      return result;
    };
    size_t too_few = 0;
    size_t enough = ranking.size();
    Calibration best = sparing(enough);
    for (size_t round = 0; enough - too_few > 1; ++round) {
      begin("choosing layers, round", round, std::bit_width(ranking.size() - 1));
      const size_t count = (too_few + enough) / 2;
      Calibration candidate = sparing(count);
      candidate.error = model_error(candidate);
      const bool fits = candidate.error <= *recipe_.max_error;
      (fits ? enough : too_few) = count;
      if (fits) best = std::move(candidate);
    }
    return best;
  }

  const Ports& inputs_;
  const Ports& outputs_;
  const Samples& samples_;
  const Recipe& recipe_;
  Options options_;
  std::unique_ptr<Source> source_;
  std::vector<Flattened<Tensor>> exact_outputs_;  // for each sample
};

}  // namespace

Names worst_first(const Calibration& calibration) {
  std::multimap<double, std::string, std::greater<>> by_error;
  for (const auto& [name, layer] : calibration.layers) by_error.emplace(layer.error, name);
  Names names;
  for (const auto& [error, name] : by_error) names.push_back(name);
  return names;
}

void check_sample(const Ports& inputs, const Flattened<Tensor>& sample) {
  check_inputs(inputs, sample);
  bool is_empty = true;
  sample.for_each([&](size_t input, const Structure&, std::span<const Tensor> tensors) {
    for (const Tensor& tensor : tensors) {
      is_empty = is_empty && tensor.count() == 0;
      if (!is_float(tensor.dtype())) continue;
      for (const double value : tensor.doubles()) {
        if (std::isfinite(value)) continue;
        fail("input \"{}\" holds {}; a range can only be found from finite numbers",
             inputs[input].name, value);
      }
    }
  });
  if (is_empty) fail("it has no elements; calibrate on real inputs");
}

Calibration calibrate(const Model& model, const Samples& samples, const Recipe& recipe) {
  if (samples.empty()) fail("there are no samples; calibration needs some typical inputs");
  return Calibrator(model, samples, recipe).run();
}

}  // namespace kiln::driver
