#include <algorithm>

#include "api/c_handles.h"

struct graphkiln_session {
  graphkiln::Model model;
  graphkiln::Session session;
};

using namespace graphkiln;
using c::required;

graphkiln_status graphkiln_session_create(const graphkiln_model* model, const char* const* outputs,
                                          const char* const* inputs, size_t count,
                                          graphkiln_session** session) {
  return c::create(__func__, session, [&] {
    std::map<std::string, std::string> state;
    for (size_t i = 0; i < count; ++i) {
      const char* output = required(required(outputs, "outputs")[i], "outputs[i]");
      if (!state.emplace(output, required(required(inputs, "inputs")[i], "inputs[i]")).second) {
        throw c::Misuse(kiln::format("`outputs` names \"{}\" twice", output));
      }
    }
    return graphkiln_session{required(model, "model")->model, model->model.session(state)};
  });
}

void graphkiln_session_destroy(graphkiln_session* session) { delete session; }

graphkiln_status graphkiln_session_run(graphkiln_session* session,
                                       const graphkiln_run_options* options,
                                       const char* const* names, graphkiln_value* const* inputs,
                                       size_t input_count, graphkiln_value** outputs,
                                       size_t output_count) {
  return c::status_of(__func__, [&] {
    const std::span<graphkiln_value*> places = c::array(outputs, output_count, "outputs");
    std::ranges::fill(places, nullptr);
    const std::vector<Port>& ports = required(session, "session")->model.outputs();
    c::check_places(places, ports, "output_count");
    const RunOptions limits = options != nullptr ? *options : graphkiln_run_options();
    c::hand_out(session->session.run(c::to_values(names, inputs, input_count), limits), ports,
                places);
  });
}

graphkiln_status graphkiln_session_state(const graphkiln_session* session, graphkiln_value** state,
                                         size_t input_count) {
  return c::status_of(__func__, [&] {
    const std::span<graphkiln_value*> places = c::array(state, input_count, "state");
    std::ranges::fill(places, nullptr);
    const std::vector<Port>& ports = required(session, "session")->model.inputs();
    c::check_places(places, ports, "input_count");
    c::hand_out(session->session.state(), ports, places);
  });
}

graphkiln_status graphkiln_session_reset(graphkiln_session* session) {
  return c::status_of(__func__, [&] { required(session, "session")->session.reset(); });
}
