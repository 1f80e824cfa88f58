#include "driver/session.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/memory_budget.h"
#include "driver/destinations.h"
#include "driver/packing.h"

namespace kiln::driver {
namespace {

// Growing by a share keeps the copying in proportion to the length. Room that is never written
// takes no pages.
int64_t with_headroom(int64_t length) { return length + length / 2 + 1; }

void check_link(const Port& output, const Port& input) {
  for (const Port* port : {&output, &input}) {
    if (port->is_sequence || port->is_optional) {
      fail("\"{}\" is a sequence or an optional, but a session's state is made of tensors",
           port->name);
    }
    if (port->content != Content::Numbers)
      fail("\"{}\" is {}, but a session's state is made of numbers", port->name, type_text(*port));
  }
  const auto may_agree = [](const Guards::DeclaredSize& a, const Guards::DeclaredSize& b) {
    return !a.number || !b.number || a.number == b.number;
  };
  if (output.dtype.value_or(*input.dtype) != input.dtype ||
      (output.shape && input.shape &&
       !std::ranges::equal(*output.shape, *input.shape, may_agree))) {
    fail(R"(output "{}" is {}, so it cannot become input "{}", which is {})", output.name,
         type_text(output), input.name, type_text(input));
  }
}

// For each port, the place of its first tensor.
std::vector<size_t> first_tensors(const Structures& structures) {
  std::vector<size_t> places{0};
  for (const Structure& structure : structures) places.push_back(places.back() + structure.count);
  return places;
}

}  // namespace

// One run. A state that is given replaces the session's own only if the run succeeds.
class Session::Step {
 public:
  Step(Session& session, const Flattened<Tensor>& given, DeviceRun& run)
      : session_(session),
        run_(run),
        arrays_(given.tensors),
        links_(session.links_),
        given_(links_.size()) {
    run.acquire_inputs(arrays_);
    given.for_each([&](size_t input, const Structure& structure, std::span<const Tensor> tensors) {
      const std::optional<size_t> link = session.link_of_input_[input];
      if (!link || structure.is_sequence || structure.content != Content::Numbers)
        return inputs_.add({tensors.begin(), tensors.end()}, structure.is_sequence,
                           structure.content);
      if (structure.is_none()) {
        require_state(links_[*link]);
        run.acquire(state(*link).memory());
      } else {
        given_[*link].emplace(tensors[0]);
      }
      inputs_.add({state(*link).outline()}, /*is_sequence=*/false);
    });
    input_places_ = first_tensors(inputs_.structures);
  }

  Flattened<Tensor> run() {
    do choose();
    while (compact_the_rest());
    const Request request = reserve();  // which counts towards the memory limit while it lasts
    const RunAccounting accounting;
    mark_spoilt(true);
    Tensors results = match_.specialisation->plan->run(inputs_.tensors, match_.bindings, request);
    Flattened<Tensor> outputs =
        take_state({std::move(results), match_.specialisation->output_structures});
    mark_spoilt(false);
    return outputs;
  }

 private:
  void require_state(const Link& link) const {
    const Port& input = session_.model_.inputs()[link.input];
    if (link.is_spoilt)
      fail("a failed run has spoilt the state; give input \"{}\" again", input.name);
    if (!link.state) {
      fail("input \"{}\" ({}) is missing; a session's first run must give all of its state",
           input.name, type_text(input));
    }
  }

  State& state(size_t link) { return (given_[link] ? given_[link] : links_[link].state).value(); }

  Tensor& input_of(size_t link) { return inputs_.tensors[input_places_[links_[link].input]]; }

  // Finds the plan, and the caches that it can update in place.
  void choose() {
    match_ = session_.model_.choose(inputs_, run_.copier());
    const Specialisation& chosen = *match_.specialisation;
    result_places_ = first_tensors(chosen.output_structures);
    std::vector<const Cache*> by_input(inputs_.tensors.size());
    for (const Cache& cache : chosen.plan->caches()) by_input[cache.input] = &cache;
    caches_.assign(links_.size(), nullptr);
    for (size_t i = 0; i < links_.size(); ++i) {
      if (chosen.output_structures[links_[i].output] != Structure{}) {
        fail("output \"{}\" is no tensor of one rank, so it cannot be a session's state",
             session_.model_.outputs()[links_[i].output].name);
      }
      const size_t input = input_places_[links_[i].input];
      const Cache* cache = by_input[input];
      if (cache != nullptr && cache->result == result_places_[links_[i].output] &&
          !chosen.guards.reads_elements(input)) {
        caches_[i] = std::exchange(by_input[input], nullptr);
      }
    }
    for (const Cache* left_over : by_input) {
      if (left_over != nullptr && left_over->growth) leave_dense(left_over->growth->group);
    }
  }

  void leave_dense(int group) {
    for (const Cache*& cache : caches_) {
      if (cache != nullptr && cache->growth && cache->growth->group == group) cache = nullptr;
    }
  }

  // Makes dense each state that is not updated in place, and tells whether any was not. The choice
  // of the plan may then have read its elements out of order.
  bool compact_the_rest() {
    bool has_changed = false;
    for (size_t i = 0; i < links_.size(); ++i) {
      if (caches_[i] != nullptr || state(i).is_dense()) continue;
      state(i).reserve(state(i).sizes(), run_.copier(), run_.model_side());
      input_of(i) = state(i).outline();
      has_changed = true;
    }
    return has_changed;
  }

  Sizes capacities() {
    Sizes by_group;
    for (size_t i = 0; i < links_.size(); ++i) {
      if (caches_[i] == nullptr || !caches_[i]->growth) continue;
      const auto& [axis, length, group] = caches_[i]->growth.value();
      by_group.resize(std::max<size_t>(by_group.size(), group + 1));
      const int64_t needed = std::clamp<int64_t>(length.evaluate(match_.bindings), 1, kMaxSize);
      const int64_t capacity = state(i).memory().sizes()[axis];
      by_group[group] =
          std::max(by_group[group], capacity >= needed ? capacity : with_headroom(needed));
    }
    return by_group;
  }

  // Caches move one by one, so growing takes little more memory than they will.
  Request reserve() {
    Request request{
        .destinations = Tensors(result_places_.back()),
        .capacities = capacities(),
        .stream = run_.stream(),
        .stays_on_device = std::vector(result_places_.back(), run_.array_side() == Side::Device)};
    for (size_t i = 0; i < links_.size(); ++i) {
      request.stays_on_device[result_places_[links_[i].output]] = true;
      if (const Cache* cache = caches_[i]) {
        Sizes capacity = state(i).sizes();
        if (cache->growth) capacity[cache->growth->axis] = request.capacities[cache->growth->group];
        state(i).reserve(capacity, run_.copier(), run_.model_side());
        request.destinations[cache->result] = state(i).memory();
      }
      input_of(i) = state(i).memory();
    }
    return request;
  }

  // A run that does not wait may fail in ways that it never learns of, if the step then throws.
  void mark_spoilt(bool is_spoilt) {
    const bool waits = run_.array_side() == Side::Host;
    for (size_t i = 0; i < links_.size(); ++i) {
      const bool is_at_risk =
          caches_[i] != nullptr && !given_[i] && (caches_[i]->overwrites || !waits);
      if (!is_spoilt || is_at_risk) links_[i].is_spoilt = is_spoilt;
    }
  }

  State next_state(size_t link, Tensor& result) {
    const Cache* cache = caches_[link];
    const bool is_kept = same_memory(result, state(link).memory()) &&
                         side_of(result) == run_.model_side() &&
                         result.sizes() == state(link).memory().sizes();
    if (cache == nullptr && (!is_kept || given_[link])) {
      run_.copier().make_sole_owner(result, run_.model_side());
      return State(std::move(result));
    }
    State next = state(link);
    if (cache != nullptr && cache->growth)
      next.set_length(cache->growth->axis, cache->growth->length.evaluate(match_.bindings));
    return next;
  }

  // It changes the session only after all that can fail.
  Flattened<Tensor> take_state(Flattened<Tensor> results) {
    std::vector<State> next;
    next.reserve(links_.size());
    for (size_t i = 0; i < links_.size(); ++i)
      next.push_back(next_state(i, results.tensors[result_places_[links_[i].output]]));
    Flattened<Tensor> outputs;
    results.for_each(
        [&](size_t output, const Structure& structure, std::span<const Tensor> tensors) {
          const bool is_state = session_.is_state_output(output);
          outputs.structures.push_back(is_state ? Structure{.count = 0} : structure);
          if (!is_state)
            outputs.tensors.insert(outputs.tensors.end(), tensors.begin(), tensors.end());
        });
    results = {};
    outputs = unpack(std::move(outputs), run_.copier());
    deliver(session_.outputs(), {}, outputs, run_.copier(), run_.array_side());
    end_run(outputs.tensors, next);
    for (size_t i = 0; i < links_.size(); ++i) links_[i].state = std::move(next[i]);
    return outputs;
  }

  void end_run(Tensors written, const std::vector<State>& next) {
    for (const State& state : next) written.push_back(state.memory());
    gpu::Outcome outcome = run_.end(arrays_, written);
    // With the same flag, this step fails if the last does. Otherwise it would give sound-looking
    // results from a spoilt state. The device has this step to do meanwhile.
    gpu::Outcome& last = session_.last_step_;
    if (last.error.flag && last.error.flag != outcome.error.flag) {
      last.end.wait();
      last.error.check();
    }
    last = std::move(outcome);
  }

  Session& session_;
  DeviceRun& run_;
  const Tensors& arrays_;  // the caller's
  std::vector<Link>& links_;
  std::vector<std::optional<State>> given_;  // these two by link
  std::vector<const Cache*> caches_;
  Flattened<Tensor> inputs_;
  std::vector<size_t> input_places_;  // these two by port
  std::vector<size_t> result_places_;
  Match match_;
};

Session::Session(Model& model, const std::map<std::string, std::string>& state)
    : model_(model.for_sessions()),
      link_of_input_(inputs().size()),
      is_state_output_(outputs().size()) {
  for (const auto& [output, input] : state) {
    links_.push_back({find_output(model.outputs(), output), find_input(model.inputs(), input)});
  }
  std::ranges::sort(links_, {}, &Link::input);
  for (size_t i = 0; i < model_.first_variables().size(); ++i) {
    links_.push_back({.output = model.outputs().size() + i,
                      .input = model.inputs().size() + i,
                      .first = model_.first_variables()[i]});
  }
  for (size_t i = 0; i < links_.size(); ++i) {
    const Port& input = inputs()[links_[i].input];
    if (std::exchange(link_of_input_[links_[i].input], i))
      fail("two outputs are to become input \"{}\"", input.name);
    const Port& output = outputs()[links_[i].output];
    check_link(output, input);
    for (size_t other = 0; other < outputs().size(); ++other) {  // a model may list it twice
      if (outputs()[other].name == output.name) is_state_output_[other] = true;
    }
  }
  reset();
}

Flattened<Tensor> Session::run(const Flattened<Tensor>& given, const Location& location) {
  note_failures(location.side());
  DeviceRun run(model_.streams(), location);
  return Step(*this, given, run).run();
}

// A run that fails after it has returned has replaced the state already.
void Session::note_failures(Side array_side) {
  if (model_.streams() == nullptr) return;
  gpu::refuse_after_fork();
  if (array_side == Side::Host) last_step_.end.wait();
  if (!last_step_.error.has_failed()) return;
  last_step_ = {};
  for (Link& link : links_) link.is_spoilt = true;
}

std::vector<std::pair<std::string, Tensor>> Session::state() {
  note_failures(Side::Host);
  DeviceRun run(model_.streams(), {});
  std::vector<std::pair<std::string, Tensor>> copies;
  for (const Link& link : links_) {
    const std::string& name = model_.inputs()[link.input].name;
    if (link.is_spoilt) fail("a failed run has spoilt the state of input \"{}\"", name);
    if (!link.state) continue;
    run.acquire(link.state->memory());
    copies.emplace_back(name, link.state->copy_to_host(run.copier()));
  }
  run.end();
  return copies;
}

void Session::reset() {
  last_step_ = {};
  for (Link& link : links_) {
    link.state = link.first ? std::optional(State(*link.first)) : std::nullopt;
    link.is_spoilt = false;
  }
}

}  // namespace kiln::driver
