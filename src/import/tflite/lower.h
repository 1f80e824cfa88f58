#pragma once

#include <map>
#include <unordered_map>

#include "import/common/variants.h"
#include "import/tflite/node.h"
#include "ops/random_stream.h"

namespace kiln::tflite {

// The variables that have a value, by name: resources, and tensors that are marked as variables.
using Variables = std::map<std::string, Value>;

// The name of a variable tensor among those.
std::string variable_name(const schema::Model& model, int subgraph, int tensor);

// Some operators of a subgraph, in order, and the tensors that they start from and give.
struct Schedule {
  int subgraph;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<const schema::Operator*> operators;
};

// Only those that the outputs need, or that may change a variable.
Schedule schedule(const schema::Model& model, int subgraph, std::vector<int> inputs,
                  std::vector<int> outputs);
Schedule schedule(const schema::Model& model, int subgraph);

// The values of one call of a subgraph, while its operators are imported.
class Scope {
 public:
  Scope(const schema::Model& model, const Schedule& schedule, Builder& b, Variables& variables,
        RandomStreams streams, Freedom freedom);

  Items build(const Items& arguments);

  const schema::Subgraph& graph() const { return model_.subgraphs[schedule_.subgraph]; }
  const RandomStreams& streams() const { return streams_; }
  Freedom freedom() const { return freedom_; }
  Variables& variables() const { return variables_; }

  void assign(int tensor, Value value);

  // Builds another subgraph for the operator that is being imported.
  Items call(int64_t subgraph, Builder& b, Variables& variables, const Items& arguments) const;

 private:
  Item item(int tensor);  // as it is stored
  void import(const schema::Operator& op);
  Items apply(const schema::Operator& op, Builder& b, const Items& stored);
  void define(int tensor, const Item& item);

  const schema::Model& model_;
  const Schedule& schedule_;
  Builder& b_;
  Variables& variables_;
  RandomStreams streams_;
  Freedom freedom_;
  Origin origin_;  // of the operator that is being imported
  std::unordered_map<int, Item> items_;
};

}  // namespace kiln::tflite
