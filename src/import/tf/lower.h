#pragma once

#include "import/common/variants.h"
#include "import/tf/item.h"
#include "import/tf/proto.h"
#include "ops/builder.h"
#include "ops/random_stream.h"

namespace kiln::tf {

class Nesting;

// Builds `outputs` of the model's main graph, in which `inputs` stand for `arguments`.
Items lower(const proto::Model& model, Builder& b, const RandomStreams& streams, Freedom freedom,
            const proto::Endpoints& inputs, const Items& arguments,
            const proto::Endpoints& outputs);

// Builds one node that belongs to no graph, for a format whose operators are TensorFlow's.
Items lower_alone(const proto::Node& node, Builder& b, const RandomStreams& streams,
                  Freedom freedom, const Items& inputs);

// The values of the main graph, of one call of a function, or of a branch or a loop in either,
// while its nodes are imported.
class Scope {
 public:
  // `path` goes in front of the names of nodes.
  Scope(const proto::Model& model, const proto::Graph& graph, Builder& b, RandomStreams streams,
        Freedom freedom, std::string path);

  const RandomStreams& streams() const { return streams_; }
  Freedom freedom() const { return freedom_; }

  // Imports `nodes`, which are a schedule, and returns `outputs`.
  Items build(const std::vector<int>& nodes, const proto::Endpoints& inputs, const Items& arguments,
              const proto::Endpoints& outputs);

  // The results of a node's operator.
  Items apply(const proto::Node& node, Items inputs);

  // Builds a function for the node that is being imported: see Node::call.
  Items call(std::string_view name, Builder& b, const Items& arguments);

  // A tensor of this graph as part of a message.
  std::string spell(proto::Endpoint tensor) const;

 private:
  void define(proto::Endpoint endpoint, const Item& item);
  const Item* find(proto::Endpoint endpoint) const;  // or null
  const Item& item(proto::Endpoint endpoint) const;
  Items items(const proto::Endpoints& endpoints) const;
  void import_all(const std::vector<int>& nodes);
  void import(int index);

  // In lower_nested.cpp.
  Items build_inside(int context, Builder& b, const proto::Endpoints& inputs,
                     const Items& arguments, const proto::Endpoints& outputs,
                     std::vector<int> effects = {});
  void import_conditional(const std::vector<int>& merges);
  void import_loop(const std::vector<int>& exits);

  const proto::Model& model_;
  const proto::Graph& graph_;
  Builder& b_;
  RandomStreams streams_;
  Freedom freedom_;
  std::string path_;
  const Nesting* nesting_ = nullptr;
  const Scope* outer_ = nullptr;  // of a branch or a loop
  Origin origin_;                 // of the node that is being imported
  std::map<proto::Endpoint, Item> items_;
};

}  // namespace kiln::tf
