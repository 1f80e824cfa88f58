#pragma once

#include "import/common/source.h"
#include "import/tf/proto.h"

namespace kiln::tf {

// A tensor of the main graph, with the name by which the user knows it.
struct Terminal {
  std::string name;
  proto::Endpoint endpoint;
};

using Terminals = std::vector<Terminal>;

struct Signature {
  Terminals inputs;
  Terminals outputs;
};

// The ends of the part of `graph` that `cut` asks for. `own` is a SavedModel's signature; that of
// a plain graph is empty.
Signature apply_cut(const proto::Graph& graph, const Signature& own, const Cut& cut);

// The inputs that `cut` lists, or else those of `own`.
Terminals listed_inputs(const proto::Graph& graph, const Signature& own, const Cut& cut);
Terminals chosen_outputs(const proto::Graph& graph, const Signature& own, const Cut& cut);

proto::Endpoints endpoints_of(const Terminals& terminals);

Port input_port(const proto::Graph& graph, const Terminal& input);
Port output_port(const proto::Graph& graph, const Terminal& output);

}  // namespace kiln::tf
